from rulegen.core.quantities import decimal, quantity

__all__ = ["decimal", "quantity"]
