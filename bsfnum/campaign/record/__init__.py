"""What has happened to a campaign: its events, their sum, and the formats of its file."""
