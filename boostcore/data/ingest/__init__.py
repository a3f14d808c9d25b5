"""From user containers to a Table and a Target."""
