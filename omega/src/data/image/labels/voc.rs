//! Pascal VOC's XML: an element for each object, with its class's name and its first and last pixels.

use roxmltree::{Document, Node};

use super::boxes::{Class, Labelled};
use super::names::tidied;
use super::number;

pub(super) fn parse(text: &str, (height, width): (usize, usize)) -> Result<Vec<Labelled>, String> {
    let document = Document::parse(text.trim_start()).map_err(|error| format!("this is not XML: {error}"))?;
    let root = document.root_element();
    if !root.has_tag_name("annotation") {
        return Err(format!("Pascal VOC labels start with <annotation>, not <{}>", root.tag_name().name()));
    }
    // Some labelling programs leave the size out, or at 0.
    let stated =
        |side| child(root, "size").and_then(|size| value(size, side)).ok().filter(|&pixels| pixels > 0.0);
    if let (Some(wide), Some(high)) = (stated("width"), stated("height"))
        && (wide, high) != (width as f32, height as f32)
    {
        return Err(format!(
            "the labels are for a picture {wide} wide and {high} high, but theirs is {width} wide and {height} high \
             once it is upright"
        ));
    }
    let lead = text.len() - text.trim_start().len();
    let (mut line, mut counted) = (1, 0);
    let objects = root.descendants().filter(|node| node.has_tag_name("object")).map(|node| {
        let start = lead + node.range().start;
        line += text[std::mem::replace(&mut counted, start)..start].matches('\n').count();
        object(line, node).map_err(|problem| format!("line {line}: {problem}"))
    });
    objects.collect()
}

fn object(line: usize, node: Node<'_, '_>) -> Result<Labelled, String> {
    let (name, edges) = (text_of(child(node, "name")?), child(node, "bndbox")?);
    if name.is_empty() {
        return Err("the object's <name> is empty".into());
    }
    // Pixels are numbered from 1, and the last is inside the box.
    let (left, top) = (value(edges, "xmin")? - 1.0, value(edges, "ymin")? - 1.0);
    let bounds = [left, top, value(edges, "xmax")?, value(edges, "ymax")?].into();
    Ok(Labelled { line, class: Class::Name(name), bounds })
}

fn child<'a, 'text>(parent: Node<'a, 'text>, tag: &str) -> Result<Node<'a, 'text>, String> {
    let found = parent.children().find(|node| node.has_tag_name(tag));
    found.ok_or_else(|| format!("<{}> has no <{tag}>", parent.tag_name().name()))
}

/// A comment may split an element's text.
fn text_of(element: Node<'_, '_>) -> String {
    tidied(&element.children().filter(Node::is_text).filter_map(|node| node.text()).collect::<String>())
}

fn value(parent: Node<'_, '_>, tag: &str) -> Result<f32, String> {
    number(&text_of(child(parent, tag)?), &format!("<{tag}>"))
}
