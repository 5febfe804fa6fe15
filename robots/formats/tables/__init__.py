"""Tables of numbers in CSV, as programs, spreadsheets and people write them."""
