"""The mean of very many coordinates, few of which are not zero."""
