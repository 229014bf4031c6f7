"""`report.html`: a report as one page that is fit to publish."""
