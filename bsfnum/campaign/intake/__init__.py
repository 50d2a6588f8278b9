"""From whatever was told to events: columns, rows, matching, reconciling, and the receipt."""
