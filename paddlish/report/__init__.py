"""`paddlish report`: one HTML page of inline SVG, with no scripts and no links."""
