pub fn pass_names() -> Vec<&'static str> {
    Vec::new()
}
