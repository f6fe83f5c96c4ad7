"""Users' own work: functions, scripts and commands."""
