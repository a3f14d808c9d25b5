"""The native model file, and import and export of other libraries' formats."""
