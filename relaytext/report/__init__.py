"""What people read about programs: their differences, their devices and their pictures."""
