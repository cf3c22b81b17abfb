"""Files: atomic writes, models, tables and downloads."""
