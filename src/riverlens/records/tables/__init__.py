"""What every format gives: a table, and what its headings and its header declare."""
