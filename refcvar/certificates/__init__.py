"""Writing certificates, and checking them."""
