pub fn functions() -> Vec<crate::Function> {
    Vec::new()
}
