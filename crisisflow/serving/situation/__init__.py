"""The situation report: one HTML page that summarizes a scored feed for a coordinator."""
