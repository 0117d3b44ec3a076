//! Models that their `config.json` or an `Init` sizes.

use omega::data::text::Mask;
use omega::models::generative::{Dit, DitWith};
use omega::models::sizes::{self, AnySizes, Context, Depth, Heads, Hidden, ModelWidth, Vocab};
use omega::models::*;

use super::fine_tuning::tune;
use super::loading::{edited, open};
use super::*;

fn logits(model: &impl LanguageModel) -> Vec<f32> {
    model.head().predict(model.features(tokens(), &Ctx::eval())).to_vec()
}

fn check<M: Architecture + LanguageModel>(name: &str, attention: &str) {
    let (mut model, folder) = (load::<M>(name), tempfile::tempdir().unwrap());
    assert_close(&logits(&model), &expected(&format!("{name}.logits")));
    let greedy = model.generate(&[3, 7, 1], &Generation::new(13).greedy()).unwrap();
    assert_eq!(greedy.map(|id| id as f32).collect::<Vec<_>>(), expected(&format!("{name}.greedy")));
    assert_eq!(model.context(), 16);
    assert_close(&tune(&mut model), &expected(&format!("{name}.losses")));

    Lora::new(2).attach(&mut model, &[attention, "mlp"]).unwrap();
    let losses = tune(&mut model);
    assert!(losses[4] < losses[0]);
    // With no help from the old settings, the saved ones give the same sizes.
    model.save_pretrained(&folder).unwrap();
    let again: M = open(&folder).unwrap();
    assert_close(&logits(&again), &logits(&model));
    assert_eq!(again.context(), 16);
}

#[test]
fn one_type_loads_tunes_and_saves_a_gpt2_of_any_size() {
    ["gpt2", "gpt2_options", "gpt2_odd"].into_iter().for_each(|name| check::<AnyGpt2>(name, "attn"));
}

#[test]
fn one_type_loads_tunes_and_saves_a_llama_of_any_size() {
    ["llama", "llama_options", "llama_odd"].into_iter().for_each(|name| check::<AnyLlama>(name, "self_attn"));
}

#[test]
fn one_type_holds_whichever_family_the_files_name() {
    check::<AutoLanguageModel>("gpt2_odd", "attn");
    check::<AutoLanguageModel>("llama_odd", "self_attn");
    let problem = r#"`model_type` is "bert" in the file but one of ["gpt2", "llama""#;
    assert_error(AutoLanguageModel::open(stored("bert"), Device::CPU), &["config.json", problem]);
}

#[test]
fn a_head_width_may_be_fixed() {
    type Sizes = sizes::SizesOf<dim![12], dim![7], dim![6], dim![3], dim![2], dim![4]>;
    let model: LlamaWith<dim![24], dim![16], Sizes> = load("llama_odd");
    assert_close(&logits(&model), &expected("llama_odd.logits"));
    let problem = "`head_dim` is 4 in the file but 2 in the model";
    assert_error(open::<Llama<24, 16, 12, 7, 6, 2, 3>>(stored("llama_odd")), &[problem]);
}

#[test]
fn one_type_loads_and_saves_a_bert_of_any_size() {
    let real = Mask::from_vec((0..14).map(|at| at < 11).collect(), &[2, 7]).unwrap();
    for name in ["bert", "bert_odd"] {
        let (model, folder) = (load::<AnyBert>(name), tempfile::tempdir().unwrap());
        model.save_pretrained(&folder).unwrap();
        for model in [model, open(&folder).unwrap()] {
            let means = model.mean_features(tokens(), real.clone(), &Ctx::eval());
            assert_close(&means.to_vec(), &expected(&format!("{name}.means")));
        }
    }
}

#[test]
fn a_size_that_the_file_leaves_out_has_transformers_default() {
    let model: AnyLlama = open(edited("llama", "\"head_dim\"", "\"other\"")).unwrap();
    assert_close(&logits(&model), &expected("llama.logits"));
    let problem = "k_proj.weight` is [8, 16] in the file but [16, 16] in the model";
    assert_error(open::<AnyLlama>(edited("llama", "\"num_key_value_heads\"", "\"other\"")), &[problem]);
}

#[test]
fn a_size_that_makes_no_model_is_an_error_that_names_the_file() {
    for (old, new, problem) in [
        ("\"n_head\": 3", "\"n_head\": 2", "cannot split a width of 9 into 2 heads"),
        ("\"n_head\": 3", "\"n_head\": 0", "`n_head` is 0 in the file but a whole number above 0"),
        ("\"n_head\": 3", "\"n_head\": -3", "`n_head` is -3 in the file but a whole number above 0"),
        ("\"n_head\"", "\"heads\"", "`n_head` is missing"),
        ("\"n_layer\": 3", "\"n_layer\": 4000000000", "`n_layer` is 4000000000 in the file but less than"),
        ("\"n_embd\": 9", "\"n_embd\": 9000000000000000000", ""),
        ("{", "{\"num_attention_heads\": 1,", "`num_attention_heads` is 1 in the file but 3"),
    ] {
        assert_error(open::<AnyGpt2>(edited("gpt2_odd", old, new)), &["config.json", problem]);
    }
    assert_error(open::<AnyLlama>(stored("gpt2")), &[r#"`model_type` is "gpt2" in the file but "llama""#]);

    // The weights' shapes would not show this.
    let files = Pretrained::open(stored("gpt2_odd")).unwrap();
    let other_heads = files.load_with::<AnyGpt2>(Init::seed(0).size(Heads, 1), |same| same);
    assert_error(other_heads, &["`n_head` is 3 in the file but 1 in the model"]);
}

#[test]
fn each_transformer_starts_with_the_same_weights_whether_its_sizes_are_named_or_fixed() {
    fn same<Named: Module, Fixed: Module>() {
        let values = |params: Vec<(String, omega::module::DynParam)>| {
            Vec::from_iter(params.into_iter().map(|(name, param)| (name, param.value().to_vec::<f32>())))
        };
        let init = Init::seed(3).size(Vocab, 7).size(Context, 6).size(ModelWidth, 8).size(Hidden, 32);
        let named: Named = init.size(Heads, 2).size(Depth, 3).build().unwrap();
        assert_eq!(values(named.named_params()), values(Fixed::seeded(3).named_params()));
    }
    same::<AnyGpt2, Gpt2<7, 6, 8, 2, 3>>();
    same::<LlamaWith<Vocab, Context, AnySizes>, Llama<7, 6, 8, 32, 2, 2, 3>>();
    same::<BertWith<Vocab, Context, AnySizes>, Bert<7, 6, 8, 32, 2, 3>>();
    same::<MoeGptWith<Vocab, Context, AnySizes, 3, 2>, MoeGptOf<dim![7], 6, 8, 32, 2, 3, 3, 2>>();
    same::<EncoderDecoderWith<Vocab, Vocab, AnySizes>, EncoderDecoderOf<dim![7], dim![7], 8, 32, 2, 3>>();
    same::<VitWith<Vocab, 1, 4, 2, 8, Heads, Depth>, Vit<7, 1, 4, 2, 8, 2, 3>>();
    same::<DitWith<Vocab, 1, 4, 2, 8, Heads, Depth>, Dit<7, 1, 4, 2, 8, 2, 3>>();

    let shallow = Init::seed(0).size(Depth, 0).build::<AnyGpt2>();
    assert_error(shallow, &["`Gpt2With` requires `S::Depth > 0`, but has S::Depth = 0"]);
}
