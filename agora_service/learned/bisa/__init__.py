"""BISA learns which of 15 simple rules places a batch of independent tasks best on unequal machines."""
