#include "networks.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace lanewise::bench {
namespace {

constexpr Transformer transformers[] = {
    {768, 12, 3072, 30522, 0, false},    // BERT-base, wav2vec 2.0
    {768, 12, 3072, 50265, 128, false},  // RoBERTa, on padded sequences
    {1024, 16, 4096, 30522, 0, false},   // BERT-large
    {384, 12, 1536, 30522, 0, false},    // MiniLM
    {312, 12, 1200, 30522, 0, false},    // TinyBERT
    {512, 8, 2048, 49408, 77, false},    // CLIP's text encoder
    {768, 12, 3072, 512, 50, false},     // CLIP's ViT-B/32
    {768, 12, 3072, 1000, 197, false},   // ViT-B/16
    {384, 6, 1536, 1000, 257, false},    // DINOv2-S
    {192, 3, 768, 1000, 197, false},     // DeiT-tiny
    {96, 3, 384, 1000, 49, false},       // Swin-T's windows, in its first stage
    {384, 12, 1536, 1000, 49, false},    // and in its third
    {256, 8, 2048, 92, 100, false},      // DETR's decoder
    {320, 8, 1280, 320, 1024, false},    // Stable Diffusion's U-Net
    {144, 4, 576, 1024, 0, false},       // Conformer-S
    {256, 4, 1024, 5000, 0, false},      // Conformer-M
    {384, 6, 1536, 51865, 0, true},      // Whisper-tiny
    {512, 8, 2048, 32128, 0, true},      // T5-small
    {768, 12, 3072, 50257, 0, true},     // GPT-2
    {576, 9, 1536, 49152, 0, true},      // SmolLM-135M
    {896, 14, 4864, 151936, 0, true},    // Qwen2.5-0.5B
    {2048, 32, 5632, 32000, 0, true},    // TinyLlama
    {4096, 32, 14336, 128256, 0, true},  // Llama 3 8B
};

// The channels of a network after each of five halvings of its input.
constexpr std::int64_t stages[][5] = {
    {64, 64, 128, 256, 512},     // ResNet-18, and the middle of ResNet-50's blocks
    {64, 64, 128, 256, 512},     //
    {64, 256, 512, 1024, 2048},  // ResNet-50
    {128, 256, 512, 512, 512},   // VGG
    {32, 64, 128, 256, 512},     // YOLOv5s, U-Net
    {16, 32, 64, 128, 256},      // YOLOv8n
    {48, 96, 192, 384, 576},     // YOLOv8m
    {16, 24, 32, 96, 160},       // MobileNetV2
    {96, 144, 192, 576, 960},    // and its expanded layers
    {32, 144, 240, 672, 1152},   // EfficientNet-B0's
    {16, 72, 120, 184, 960},     // MobileNetV3's
    {48, 96, 192, 384, 768},     // ConvNeXt-T
    {32, 192, 288, 768, 1280},   // Inception-v3
    {64, 160, 352, 608, 928},    // DenseNet-121
    {32, 48, 104, 208, 440},     // RegNetY-400MF
    {24, 58, 116, 232, 464},     // ShuffleNet V2
    {18, 18, 36, 72, 144},       // HRNet-W18
};

Dims draw_picture(Dice& dice) {
    if (dice.percent(12)) return {dice.between(100, 700), dice.between(100, 900)};
    if (dice.percent(18)) {
        constexpr std::int64_t frames[][2] = {{480, 640},  {384, 640}, {256, 192}, {720, 1280},
                                              {800, 1216}, {48, 320},  {128, 1001}};
        const std::int64_t* frame = frames[dice.between(0, std::ssize(frames) - 1)];
        return {frame[0], frame[1]};
    }
    Dims square(2, dice.percent(45)
                       ? 224
                       : dice.number({64, 112, 128, 240, 256, 299, 320, 384, 416, 512, 513, 640}));
    return square;
}

Dims draw_volume(Dice& dice) {
    const std::int64_t side = dice.number({64, 96, 112, 128, 160, 224});
    return {dice.percent(50) ? side : dice.number({8, 16, 32, 64}), side, side};
}

}  // namespace

std::string sizes_text(const Dims& sizes) { return fmt::format("{}", fmt::join(sizes, "x")); }

Dims Features::shape() const {
    Dims all{batch, channels};
    all.insert(all.end(), space.begin(), space.end());
    return all;
}

std::string Features::image_keys() const {
    return fmt::format("n={} in={} layout={}", batch, sizes_text(space), layout);
}

std::string Features::tensor_keys() const {
    return fmt::format("dims={} layout={}", sizes_text(shape()), layout);
}

Use draw_use(Dice& dice) {
    if (dice.percent(25)) {
        return {true, dice.weighted({{85, "f32"}, {15, "bf16"}}), dice.number({2, 4, 8, 16, 32})};
    }
    return {false, dice.weighted({{70, "f32"}, {14, "u8"}, {12, "bf16"}, {4, "f16"}}),
            dice.percent(65) ? 1 : dice.number({2, 3, 4, 4, 8, 8, 16, 32})};
}

Features draw_features(Dice& dice) {
    Features features{draw_use(dice), 0, {}, {}, "nhwc"};
    const int axes = dice.weighted<int>({{13, 1}, {78, 2}, {9, 3}});
    const std::int64_t stage = dice.between(0, 4);
    features.channels = stages[dice.between(0, std::ssize(stages) - 1)][stage];
    if (dice.percent(4)) features.channels -= dice.between(0, features.channels / 2);  // Pruned.

    if (axes == 1) features.input = {dice.percent(30) ? 3000 : dice.between(200, 16000)};
    if (axes == 2) features.input = draw_picture(dice);
    if (axes == 3) features.input = draw_volume(dice);
    for (const std::int64_t size : features.input) {
        features.space.push_back(std::max<std::int64_t>(((size - 1) >> (stage + 1)) + 1, 2));
    }
    if (features.type != "u8") {
        features.layout = dice.weighted({{57, "nhwc"}, {35, "nchw"}, {8, "nchw16c"}});
    }
    return features;
}

Tokens draw_tokens(Dice& dice) {
    Tokens tokens{draw_use(dice), dice.among(transformers), 0, 0};
    tokens.keys = tokens.model.tokens > 0 ? tokens.model.tokens
                  : dice.percent(50)      ? dice.number({16, 32, 64, 128, 128, 256, 384, 512, 1024})
                                          : dice.between(5, 500);
    const bool decodes = tokens.model.generates && !tokens.training && dice.percent(55);
    tokens.queries = decodes ? 1 : tokens.keys;
    if (tokens.model.tokens == 49) tokens.batch *= tokens.model.width == 96 ? 64 : 4;
    return tokens;
}

}  // namespace lanewise::bench
