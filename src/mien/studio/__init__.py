"""The studio: its views as data, and its pages. The browser code is in static/."""
