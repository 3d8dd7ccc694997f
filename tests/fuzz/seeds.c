/* Writes sample files as the other tests do, and packs them into bundles. */
#include "tests/fuzz/seeds.h"

#include <stdio.h>

#include "base/text.h"
#include "data/files/folder.h"
#include "tests/data/files.h"
#include "tests/fuzz/targets.h"
#include "tests/models/nf4_folders.h"

#define TINY "layers=1 width=4 heads=2"
#define TINY_TEXT_MODEL TINY " vocab=5 context=8"
#define CIFAR_IMAGE_BYTES 3072

typedef struct {
    byte_list text;
    size_t folder_bytes;
} packing;

static trainrt_status pack_entry(const char *path, void *context, trainrt_error *error)
{
    if (path_is_folder(path)) {
        return folder_visit(path, pack_entry, context, error);
    }
    packing *seed = context;
    byte_list content = read_whole_file(path);
    text_span kept = span_of_list(&content);
    text_span data = span_of_text("");
    if (text_ends_with(path, ".safetensors")) {
        memcpy(&kept.bytes, kept.start, sizeof kept.bytes);
        kept.start += sizeof kept.bytes;
        /* The description of a 4-bit weight lies in the data. */
        if (memmem(kept.start, (size_t)kept.bytes, BYTES_OF("quant_state"))) {
            data =
                (text_span){kept.start + kept.bytes, content.count - (int64_t)sizeof kept.bytes - kept.bytes};
        }
    }
    const text_span parts[] = {span_of_text(BUNDLE_MARK), span_of_text(path + seed->folder_bytes + 1),
                               span_of_text("\n"),        kept,
                               {"", data.bytes > 0},      data};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        TRY(byte_list_append(&seed->text, parts[i], error));
    }
    memory_free(content.items);
    return TRAINRT_OK;
}

/* The files come in the order of their names. */
static void pack(const char *target, const char *options, test_path folder)
{
    static int count;
    packing seed = {.folder_bytes = strlen(folder.text)};
    assert_ok(byte_list_append(&seed.text, span_of_text(options), &error));
    assert_ok(pack_entry(folder.text, &seed, &error));
    char name[64];
    snprintf(name, sizeof name, "seeds/%s/made-%02d", target, count++);
    make_folders(name);
    scratch_file(name, seed.text.items, (size_t)seed.text.count);
    memory_free(seed.text.items);
}

static test_path export_model(const char *name, const char *assignments, int64_t lora_rank,
                              model_export_options options)
{
    model network = open_model(name, assignments);
    assert_ok(lora_rank > 0 ? model_use_lora(&network, lora_rank, &error) : TRAINRT_OK);
    trainrt_trainer *trainer = trainer_of(&network);
    test_path folder = export_of(&network, trainer, options);
    trainrt_trainer_destroy(trainer);
    model_close(&network);
    return folder;
}

static void write_models(void)
{
    const model_export_options usual = {0};
    const model_export_options sharded = {.dtype = TRAINRT_BF16, .shard_bytes = 300};
    pack("weights", "", export_model("llama-1b", TINY_TEXT_MODEL " kv_heads=1", 0, sharded));
    test_path masked = export_model("bert-base", TINY_TEXT_MODEL, 0, usual);
    write_json(path_in(masked, "tokenizer.json"), "{'added_tokens': [{'id': 3, 'content': '[MASK]'}]}");
    pack("weights", "", masked);
    pack("weights", "", export_model("vit-base", TINY " image=4 patch=2 classes=3", 0, usual));
    pack("weights", "", export_model("mlp", "layers=1 width=2 image=2 classes=3", 0, usual));
    test_path base = export_model("gpt2", TINY_TEXT_MODEL, 0, usual);
    pack("weights", "", base);
    test_path adapter = export_model(base.text, "", 2, usual);
    assert_int_equal(rename(base.text, path_in(adapter, "base").text), 0);
    write_json(path_in(adapter, "adapter_config.json"),
               "{'peft_type': 'LORA', 'base_model_name_or_path': 'base', 'r': 2, 'lora_alpha': 4, "
               "'lora_dropout': 0.1, 'use_rslora': true, 'bias': 'none', 'use_dora': false, "
               "'rank_pattern': {}, 'init_lora_weights': 'gaussian'}");
    pack("weights", "", adapter);
    folder_recipe quantized = {"gpt2", TINY_TEXT_MODEL,       "c_fc",
                               64,     .is_transposed = true, .storage = TRAINRT_U8};
    pack("weights", "", make_twins(quantized).quantized);
    quantized.is_nested = true;
    pack("weights", "", make_twins(quantized).quantized);
}

static void write_checkpoints(void)
{
    trainrt_trainer *trainer = fuzz_tiny_trainer(false, &(trainrt_error){0});
    test_path folder = new_folder();
    trainrt_save_options options = {.size = sizeof options, .note = "a note"};
    assert_ok(trainrt_trainer_save(trainer, path_in(folder, "state.checkpoint").text, &options, &error));
    trainrt_trainer_destroy(trainer);
    pack("checkpoint", "", folder);
    pack("checkpoint", "eval", folder);
    trainer = fuzz_narrow_trainer(&(trainrt_error){0});
    assert_ok(trainrt_trainer_save(trainer, path_in(folder, "state.checkpoint").text, &options, &error));
    trainrt_trainer_destroy(trainer);
    pack("checkpoint", "narrow", folder);
}

static void write_arrays(void)
{
    pack("arrays", "folder", write_idx_folder("idx", (idx_sample){.training_images = 3, .test_images = 1}));
    pack("arrays", "folder share",
         write_idx_folder("gz", (idx_sample){.training_images = 3, .ending = ".gz"}));

    static const char record[1 + CIFAR_IMAGE_BYTES] = {1, 2, 3};
    scratch_json("cifar/batches.meta.txt", "cat\ndog\n");
    scratch_file("cifar/data_batch_1.bin", record, sizeof record);
    pack("arrays", "folder", scratch_path("cifar"));

    const float pixels[2 * 3 * 5] = {0.5F, 1, 0.25F};
    const int16_t labels[2 * 5] = {1, 0, -1, 2};
    write_npy("planes/x.npy", 2, "'descr': '<f4', 'fortran_order': False, 'shape': (2, 3, 1, 5)", pixels,
              sizeof pixels);
    write_npy("planes/y.npy", 1, "'descr': '<i2', 'fortran_order': True, 'shape': (2, 1, 5)", labels,
              sizeof labels);
    pack("arrays", "pixels", scratch_path("planes"));
    write_npy("resized/images.npy", 3, "'descr': '|u1', 'fortran_order': True, 'shape': (2, 2, 2, 3)", pixels,
              24);
    write_npy("resized/labels.npy", 1, "'descr': '<i2', 'fortran_order': False, 'shape': (2,)", labels, 4);
    scratch_json("resized/preprocessor_config.json", "{`size`: 4}");
    pack("arrays", "grey", scratch_path("resized"));
}

static void write_images(void)
{
    static const char *const preprocessors[] = {
        "{`size`: {`height`: 4, `width`: 6}, `rescale_factor`: 2, `image_mean`: [0, 1, 0], `image_std`: 2}",
        "{`size`: {`shortest_edge`: 4}, `crop_pct`: 0.8, `image_processor_type`: `ConvNextImageProcessor`}",
        "{`size`: {`shortest_edge`: 7}, `do_center_crop`: true, `crop_size`: [3, 5], `resample`: 3}",
    };
    static const char *const options[] = {"folder", "folder eval", "folder grey share"};
    static const unsigned char levels[5 * 3 * 4] = {9, 200, 31, 77, 255};
    for (int i = 0; i < (int)COUNT_OF(preprocessors); i++) {
        image_sample sample = {5, 3, 4 - i, .has_16_bits = i == 0, .is_interlaced = i == 1, .levels = levels};
        write_image("photos/cat/a.png", sample);
        sample.channels = i == 2 ? 1 : sample.channels;
        sample.is_jpeg = true;
        sample.orientation = 3 * i;
        write_image("photos/dog/b.jpg", sample);
        scratch_json("photos/preprocessor_config.json", preprocessors[i]);
        pack("images", options[i], scratch_path("photos"));
    }
}

static void write_tokens(void)
{
    const int32_t llmc[256 + 3] = {20240801, 7, 3, [256] = 1, 2, 299};
    const uint16_t tokens[] = {1, 2, 3, 299, 0, 5};
    make_folders("tokens/");
    scratch_file("tokens/data", llmc, sizeof llmc);
    pack("tokens", "", scratch_path("tokens"));
    scratch_file("tokens/data", tokens, sizeof tokens);
    pack("tokens", "masked short bits", scratch_path("tokens"));
    write_npy("tokens/data", 1, "'descr': '<u2', 'fortran_order': True, 'shape': (2, 3)", tokens,
              sizeof tokens);
    pack("tokens", "share", scratch_path("tokens"));
    write_npy("tokens/data", 2, "'descr': '|i1', 'fortran_order': False, 'shape': (4,)", tokens, 4);
    pack("tokens", "eval", scratch_path("tokens"));
    scratch_file("tokens/data", BYTES_OF("\xff\xfeo\0n\0\r\0\n\0\x3d\xd8\0\xde"));
    pack("tokens", "short", scratch_path("tokens"));
}

void write_seeds(void)
{
    write_models();
    write_checkpoints();
    write_arrays();
    write_images();
    write_tokens();
}
