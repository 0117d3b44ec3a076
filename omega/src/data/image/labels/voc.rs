//! Pascal VOC's XML: an element for each object, with its class's name and its first and last pixels.

use roxmltree::{Document, Node};

use super::number;
use super::objects::{Class, Labelled, Labels, stated_size};
use crate::data::image::Ignored;
use crate::data::image::classes::tidied;

pub(super) fn parse(text: &str) -> Result<Labels, String> {
    let document = Document::parse(text.trim_start()).map_err(|error| format!("this is not XML: {error}"))?;
    let root = document.root_element();
    if !root.has_tag_name("annotation") {
        return Err(format!("Pascal VOC labels start with <annotation>, not <{}>", root.tag_name().name()));
    }
    let [width, height] = ["width", "height"].map(|side| value(child(root, "size")?, side));
    let stated_size = stated_size(width.ok(), height.ok());
    let lead = text.len() - text.trim_start().len();
    let (mut line, mut counted) = (1, 0);
    let objects = root.descendants().filter(|node| node.has_tag_name("object")).map(|node| {
        let start = lead + node.range().start;
        line += text[std::mem::replace(&mut counted, start)..start].matches('\n').count();
        object(line, node).map_err(|problem| format!("line {line}: {problem}"))
    });
    Ok(Labels { stated_size, objects: objects.collect::<Result<_, _>>()?, ..Labels::default() })
}

fn object(line: usize, node: Node<'_, '_>) -> Result<Labelled, String> {
    let (name, edges) = (text_of(child(node, "name")?), child(node, "bndbox")?);
    if name.is_empty() {
        return Err("the object's <name> is empty".into());
    }
    // Pixels are numbered from 1, and the last is inside the box.
    let (left, top) = (value(edges, "xmin")? - 1.0, value(edges, "ymin")? - 1.0);
    let edges = [left, top, value(edges, "xmax")?, value(edges, "ymax")?];
    let is_difficult = child(node, "difficult")
        .is_ok_and(|flag| ["1", "1.0", "true"].contains(&text_of(flag).to_lowercase().as_str()));
    let ignored_as = is_difficult.then_some(Ignored::Difficult as _);
    Ok(Labelled { at: format!("line {line}"), class: Class::Name(name), edges, region: None, ignored_as })
}

fn child<'a, 'text>(parent: Node<'a, 'text>, tag: &str) -> Result<Node<'a, 'text>, String> {
    let found = parent.children().find(|node| node.has_tag_name(tag));
    found.ok_or_else(|| format!("<{}> has no <{tag}>", parent.tag_name().name()))
}

/// A comment may split an element's text.
fn text_of(element: Node<'_, '_>) -> String {
    tidied(&element.children().filter(Node::is_text).filter_map(|node| node.text()).collect::<String>())
}

fn value(parent: Node<'_, '_>, tag: &str) -> Result<f64, String> {
    number(&text_of(child(parent, tag)?), &format!("<{tag}>"))
}
