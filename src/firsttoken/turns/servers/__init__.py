"""One file for each kind of web server: what arrives, what is written, and who has gone."""
