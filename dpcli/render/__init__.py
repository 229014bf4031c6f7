"""Every table, plot and page. Nothing here prints."""
