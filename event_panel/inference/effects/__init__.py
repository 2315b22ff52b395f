"""The event study: by how much returns after each type of event differ from the usual."""
