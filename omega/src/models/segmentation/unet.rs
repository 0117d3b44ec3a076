//! The U-Net (Ronneberger et al., 2015), with padding and batch norm.

use omega::models::ConvBlocks;
use omega::prelude::*;

/// A [`UNetOf`] for images of a fixed size, for which the compiler checks every skip connection.
pub type UNet<
    const CLASSES: usize,
    const HEIGHT: usize,
    const WIDTH: usize = HEIGHT,
    const CHANNELS: usize = 3,
    const BASE: usize = 64,
> = UNetOf<Const<CLASSES>, Const<HEIGHT>, Const<WIDTH>, CHANNELS, BASE>;

/// Doubles the image.
type Up<In, Out> = ConvTranspose2dOf<In, Out, 2, 2, 2, 2>;

network! {
    /// Halves an image four times and doubles it again, and gives logits for each pixel. Its sides must be multiples
    /// of 16. It has `BASE` channels at the full size, and twice as many at each smaller one.
    ///
    /// Options: `depth = 2`, the convolutions at each size on the way down, and `up_depth = 2`, on the way up.
    #[model(options(depth: usize = 2, up_depth: usize = 2))]
    #[derive(Debug)]
    pub struct UNetOf<Classes: Dim, Ht: Dim = Height, Wd: Dim = Width, const CHANNELS: usize = 3, const BASE: usize = 64>:
        [Batch, CHANNELS, Ht, Wd] -> [Batch, Ht, Wd, Classes]
    {
        down1: ConvBlocks<dim![CHANNELS], dim![BASE]>(depth = depth),
        skip {
            MaxPool2d<2>, down2: ConvBlocks<dim![BASE], dim![2 * BASE]>(depth = depth),
            skip {
                MaxPool2d<2>, down3: ConvBlocks<dim![2 * BASE], dim![4 * BASE]>(depth = depth),
                skip {
                    MaxPool2d<2>, down4: ConvBlocks<dim![4 * BASE], dim![8 * BASE]>(depth = depth),
                    skip {
                        MaxPool2d<2>, bottom: ConvBlocks<dim![8 * BASE], dim![16 * BASE]>(depth = depth),
                        up4: Up<dim![16 * BASE], dim![8 * BASE]>,
                    },
                    merge4: ConvBlocks<dim![16 * BASE], dim![8 * BASE]>(depth = up_depth),
                    up3: Up<dim![8 * BASE], dim![4 * BASE]>,
                },
                merge3: ConvBlocks<dim![8 * BASE], dim![4 * BASE]>(depth = up_depth),
                up2: Up<dim![4 * BASE], dim![2 * BASE]>,
            },
            merge2: ConvBlocks<dim![4 * BASE], dim![2 * BASE]>(depth = up_depth),
            up1: Up<dim![2 * BASE], dim![BASE]>,
        },
        merge1: ConvBlocks<dim![2 * BASE], dim![BASE]>(depth = up_depth),
        head: Conv2dOf<dim![BASE], Classes, 1, 1>,
        ClassesLast,
    }
}
