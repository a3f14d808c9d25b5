"""Writers that convert a Model to other libraries' formats, one module per format."""
