"""The service's pages, and the login in front of them."""
