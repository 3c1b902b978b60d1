"""Find the locations that posts mention, and resolve them offline against GeoNames."""
