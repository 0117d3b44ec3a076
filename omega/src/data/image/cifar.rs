//! CIFAR's binary batches: for each image its labels, and then 32 by 32 bytes each of red, green and blue.

use std::fs;
use std::path::Path;

use super::Images;
use super::classes::Classes;
use super::planes::{Image, Planes};
use crate::io::read_text;
use crate::{Error, Result};

const SIDE: usize = 32;

struct Layout {
    names_file: &'static str,
    classes: usize,
    label_bytes: usize,
    label_at: usize,
}

impl Images {
    /// The training and the test images of CIFAR-10, from the unpacked folder of its binary version.
    pub fn cifar10(folder: impl AsRef<Path>) -> Result<(Self, Self)> {
        let layout = Layout { names_file: "batches.meta.txt", classes: 10, label_bytes: 1, label_at: 0 };
        let train = ["data_batch_1", "data_batch_2", "data_batch_3", "data_batch_4", "data_batch_5"];
        layout.read(folder.as_ref(), &train, "test_batch")
    }

    /// The training and the test images of CIFAR-100, from the unpacked folder of its binary version.
    pub fn cifar100(folder: impl AsRef<Path>) -> Result<(Self, Self)> {
        let layout = Layout { names_file: "fine_label_names.txt", classes: 100, label_bytes: 2, label_at: 1 };
        layout.read(folder.as_ref(), &["train"], "test")
    }

    /// As [`cifar100`](Self::cifar100), but labelled with the 20 groups of classes.
    pub fn cifar100_coarse(folder: impl AsRef<Path>) -> Result<(Self, Self)> {
        let layout =
            Layout { names_file: "coarse_label_names.txt", classes: 20, label_bytes: 2, label_at: 0 };
        layout.read(folder.as_ref(), &["train"], "test")
    }
}

impl Layout {
    fn read(&self, folder: &Path, train: &[&str], test: &str) -> Result<(Images, Images)> {
        if folder.join(test).is_file() && !folder.join(test).with_extension("bin").exists() {
            return Err(Error::format(
                folder,
                "this is CIFAR's Python version, a pickle; get the binary version",
            ));
        }
        let classes = self.names(&folder.join(self.names_file))?;
        let part = |stems: &[&str]| {
            let (mut images, mut labels) = (Vec::new(), Vec::new());
            for stem in stems {
                self.read_batch(&folder.join(stem).with_extension("bin"), &mut images, &mut labels)?;
            }
            Images::in_memory(images, labels, classes.clone())
        };
        Ok((part(train)?, part(&[test])?))
    }

    fn names(&self, path: &Path) -> Result<Classes> {
        if !path.exists() {
            return Classes::numbered(self.classes);
        }
        let names: Vec<String> = read_text(path)?.split_whitespace().map(String::from).collect();
        if names.len() != self.classes {
            return Err(Error::format(
                path,
                format!("there are {} names for {} classes", names.len(), self.classes),
            ));
        }
        Ok(Classes::named(names))
    }

    fn read_batch(&self, path: &Path, images: &mut Vec<Image>, labels: &mut Vec<u32>) -> Result<()> {
        let bytes = fs::read(path).map_err(|cause| Error::io(path, cause))?;
        let (len, size) = (bytes.len(), self.label_bytes + 3 * SIDE * SIDE);
        if len == 0 || len % size != 0 {
            return Err(Error::format(path, format!("its {len} bytes are not whole images of {size} each")));
        }
        for (i, record) in bytes.chunks(size).enumerate() {
            let (label, classes) = (record[self.label_at], self.classes);
            if usize::from(label) >= classes {
                return Err(Error::format(
                    path,
                    format!("image {i} has the label {label} among {classes} classes"),
                ));
            }
            labels.push(label.into());
            let values = record[self.label_bytes..].into();
            images.push(Image::Bytes(Planes { values, height: SIDE, width: SIDE }));
        }
        Ok(())
    }
}
