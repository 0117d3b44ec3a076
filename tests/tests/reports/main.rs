//! Metrics, and the ways to see a run or a model.

mod history;
mod metrics;
mod plots;
mod profiles;
mod summaries;
mod transfer;

/// A name with all that XML, a spreadsheet or a terminal might act on.
const AWKWARD: &str = "=a<b> & \"c\",\n\u{1b}d";

/// Saves a picture where `OMEGA_PICTURES` says, for a person to look at, and gives it back.
fn shown(name: &str, svg: String) -> String {
    if let Some(folder) = std::env::var_os("OMEGA_PICTURES") {
        omega::io::write_file(std::path::Path::new(&folder).join(name).with_extension("svg"), &svg).unwrap();
    }
    let tags: String = svg.split('<').filter_map(|piece| Some(piece.split_once('>')?.0)).collect();
    assert!(!tags.contains("NaN") && !tags.contains("inf"), "{name} has a place that is no number");
    assert_eq!(svg.matches('<').count(), svg.matches('>').count(), "{name}");
    assert!(!svg.contains(|letter: char| letter.is_control() && letter != '\n'), "{name}");
    svg
}

/// The pieces of text in a picture, as they are written in the file.
fn texts(svg: &str) -> Vec<&str> {
    svg.lines().filter_map(|line| Some(line.strip_suffix("</text>")?.split_once('>')?.1)).collect()
}
