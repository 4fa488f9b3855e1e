"""From a table's column to one series' readings, and from those to its values on the clock."""
