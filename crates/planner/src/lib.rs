//! Tree to typed plan, then to the cheapest physical plan.
