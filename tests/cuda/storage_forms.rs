//! A model with weights of 16 bits does all that its twin in `f32` does, and stays small until it is written.

use omega::data::text::Ids;
use omega::io::Transfer;
use omega::models::Lora;
use omega::module::StorageForm;
use omega::prelude::*;
use omega::tape::{Backprop, Program};
use omega::{DType, StepGraph};

use crate::device;

network! {
    struct Lm: [Batch, Seq] of u32 -> [Batch, Seq, 11] {
        embed: Embedding<11, 8>,
        places: LearnedPositions<6, 8>,
        attn: MultiheadAttention<8, 2>,
        mlp: SwiGlu<8, 12>,
        head: Linear<8, 11>,
    }
}

const FORMS: [(DType, StorageForm); 2] = [(DType::Bf16, StorageForm::Bf16), (DType::F16, StorageForm::F16)];

fn tied() -> Lm {
    let mut model = Lm::seeded(1);
    model.head.weight = model.embed.weight.share();
    model.to(device()).unwrap()
}

/// A model that was loaded in `dtype`, and one with the same values in `f32`.
fn twins(dtype: DType) -> [Lm; 2] {
    [dtype, DType::F32].map(|stored| {
        let mut model = tied();
        let rounded = model
            .named_params()
            .into_iter()
            .map(|(name, param)| (name, param.value().cast(dtype).cast(stored)));
        Transfer::from_tensors(rounded).apply(&mut model).unwrap();
        model
    })
}

fn ids() -> Ids {
    Tensor::from_vec(vec![3, 1, 4, 1, 5, 9], &[2, 3]).unwrap().to(device())
}

fn loss(model: &Lm, ids: &Ids, cx: &Ctx) -> Tensor<()> {
    model.forward(ids.clone(), cx).square().mean_all()
}

/// The forms of the model's own matrices, without repeats.
fn forms(model: &Lm) -> Vec<StorageForm> {
    let matrices = model.named_params().into_iter().filter(|(name, _)| name.ends_with("weight"));
    let mut forms: Vec<_> = matrices.map(|(_, param)| param.storage_form()).collect();
    forms.dedup();
    forms
}

fn values(model: &Lm) -> Vec<f32> {
    model.named_params().iter().flat_map(|(_, param)| param.value().to_vec::<f32>()).collect()
}

/// Bit-identical on the CPU. A GPU sums a few rows in another order.
#[track_caller]
fn assert_agree([found, wanted]: [Vec<f32>; 2]) {
    let tolerance = if device().is_cpu() { 0.0 } else { 1e-4 };
    let is_near = |(found, wanted): (&f32, &f32)| (found - wanted).abs() <= tolerance * wanted.abs().max(1.0);
    assert!(
        found.len() == wanted.len() && found.iter().zip(&wanted).all(is_near),
        "{found:?} is not {wanted:?}"
    );
}

#[test]
fn reading_keeps_the_form() {
    for (dtype, form) in FORMS {
        let models = twins(dtype);
        assert_agree(models.each_ref().map(|model| model.predict(ids()).to_vec()));
        assert_agree(models.each_ref().map(|model| {
            let (x, cx) = (model.embed.predict(ids()), Ctx::eval());
            model.attn.forward_cross(x.clone(), &x, None, &cx).to_vec()
        }));
        assert_agree(models.each_ref().map(|model| {
            let grads = Backprop::new().record().run(loss(model, &ids(), &Ctx::train(0)).as_dyn());
            let second = grads.get(&model.mlp.up_proj.weight).unwrap().square().sum_all().backward();
            [grads, second]
                .iter()
                .flat_map(|grads| grads.get(&model.embed.weight).unwrap().to_vec())
                .collect()
        }));
        assert_agree(
            models
                .each_ref()
                .map(|model| Program::record(&ids(), |ids| model.predict(ids)).unwrap().run(&ids()).to_vec()),
        );
        let [model, _] = models;
        assert_eq!(model.head.bias.as_ref().unwrap().storage_form(), StorageForm::F32);
        assert_eq!(forms(&model.clone().to(Device::CPU).unwrap()), [form]);
        assert_eq!(forms(&model), [form]);
    }
}

#[test]
fn a_users_layer_multiplies_and_looks_up() {
    let mut layer = Linear::<2, 2>::new().to(device()).unwrap();
    let weight = Tensor::from([[1.0f32, 2.0], [-3.0, 0.5]]).cast::<omega::bf16>().into_dyn();
    Transfer::from_tensors([("weight".into(), weight)]).skip("bias").apply(&mut layer).unwrap();
    let (cx, on_device) = (Ctx::eval(), |values| Tensor::from(values).to(device()));
    let y = layer.weight.linear(&on_device([10.0, 100.0]), Some(&on_device([1.0, 2.0])), &cx);
    assert_eq!(y.to_array(), [211.0, 22.0]);
    assert_eq!(layer.weight.embedding(&Tensor::from([1u32]).to(device()), &cx).to_vec(), [-3.0, 0.5]);
    layer.weight.set(&Tensor::from([[0.1, 0.2], [0.3, 0.4]])).unwrap();
    assert_eq!(layer.weight.value().to_vec(), [0.1, 0.2, 0.3, 0.4]);
}

#[test]
fn a_step_widens_what_it_trains() {
    for (dtype, form) in FORMS {
        assert_agree(twins(dtype).map(|mut model| {
            let (stored, mut optimizer) = (model.embed.weight.storage_form(), Sgd::new(0.1).momentum(0.9));
            model.embed.freeze();
            let mut graph = StepGraph::new(loss);
            for step in 0..4 {
                let (_, grads) = graph.run(&model, &ids(), &Ctx::train(step));
                optimizer.step(&mut model, &grads);
            }
            assert!([form, StorageForm::F32].contains(&stored));
            assert_eq!(forms(&model).first(), Some(&stored));
            assert_eq!(forms(&model).last(), Some(&StorageForm::F32));
            values(&model)
        }));
    }
}

#[test]
fn lora_trains_beside_16_bits_and_merging_widens() {
    let mut models = twins(DType::Bf16);
    for model in &mut models {
        Lora::new(2).attach(model, &["embed", "places", "attn", "mlp"]).unwrap();
        let mut optimizer = Sgd::new(0.1);
        for step in 0..3 {
            let grads = loss(model, &ids(), &Ctx::train(step)).backward();
            optimizer.step(model, &grads);
        }
    }
    assert_agree(models.each_ref().map(values));
    let [mut model, _] = models;
    assert_eq!(forms(&model), [StorageForm::Bf16]);
    let adapted = model.predict(ids());
    Lora::merge(&mut model).unwrap();
    assert_eq!(forms(&model), [StorageForm::F32]);
    assert!((model.predict(ids()) - adapted).abs().lt(1e-4).all());
}

#[test]
fn files_checkpoints_and_replicas_keep_the_form() -> omega::Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    for (dtype, form) in FORMS {
        let ([model, _], mut copies) = (twins(dtype), [tied(), tied()]);
        model.save(&path)?;
        copies[0].load(&path)?;
        omega::train::Checkpoint::new(1).put_model("model", &model).save(&path)?;
        omega::train::Checkpoint::load(&path)?.restore_model("model", &mut copies[1])?;
        let shared = omega::parallel::Replica::threads(2, |replica| {
            let own = if replica.rank() == 0 { model.clone() } else { tied() };
            replica.broadcast_params(&own).map(|()| own)
        })?;
        for copy in copies.iter().chain(&shared) {
            assert_eq!((forms(copy), values(copy)), (vec![form], values(&model)));
        }
    }
    Ok(())
}

#[test]
fn an_export_is_that_of_f32() -> omega::Result<()> {
    let exported = |model: Lm| {
        omega::onnx::Export::new(&model.to(Device::CPU)?, ids().to(Device::CPU)).trace()?.to_bytes()
    };
    let [narrow, wide] = twins(DType::F16).map(exported);
    assert!(narrow? == wide?);
    Ok(())
}

#[cfg(feature = "quantized")]
mod with_quantized {
    use omega::module::BlockFormat::Q4_0;

    use super::*;

    network! {
        struct Wider: [Batch, Seq] of u32 -> [Batch, Seq, 11] {
            embed: Embedding<11, 32>,
            attn: MultiheadAttention<32, 2>,
            head: Linear<32, 11>,
        }
    }

    #[test]
    fn a_quantised_model_moves_and_its_adapters_get_their_gradients() {
        let mut model = Wider::seeded(1);
        model.quantize(Q4_0).unwrap();
        let mut wide = model.clone().to(device()).unwrap();
        wide.for_each_param(|_, param| param.set(&param.value()).unwrap());
        let (mut model, on_cpu) = (model.clone().to(device()).unwrap(), model);
        let [found, wanted] = [&mut model, &mut wide].map(|model| {
            Lora::new(2).attach(model, &["attn"]).unwrap();
            let gradients = model.forward(ids(), &Ctx::train(0)).square().mean_all().backward();
            let mut all = model
                .forward(Ids::from_vec(vec![3, 1], &[1, 2]).unwrap().to(device()), &Ctx::eval())
                .to_vec();
            model.for_each_param(|_, param| {
                all.extend(gradients.get(param).iter().flat_map(|one| one.to_vec::<f32>()))
            });
            all
        });
        assert!(found.len() == wanted.len() && found.iter().zip(&wanted).all(|(a, b)| (a - b).abs() < 0.01));
        let back = model.to(Device::CPU).unwrap().head.weight;
        assert_eq!(back.storage_form(), StorageForm::Quantized(Q4_0));
        assert_eq!(back.value().to_vec(), on_cpu.head.weight.value().to_vec());
    }
}
