#pragma once

#include <string>
#include <string_view>

#include "dice.hpp"
#include "lanewise/layout.hpp"

// The places in real networks at which the hunt draws its problems.
namespace lanewise::bench {

// Such as "3x224x224".
std::string sizes_text(const Dims& sizes);

// How a network is run.
struct Use {
    bool training;
    std::string_view type;  // f32, bf16, f16, or u8 for a quantised network.
    std::int64_t batch;

    // For operators that a quantised network runs in floating point.
    [[nodiscard]] std::string_view float_type() const { return type == "u8" ? "f32" : type; }
};

// The activations at some depth of a convolutional network, in one to three dimensions.
struct Features : Use {
    std::int64_t channels;
    Dims space;
    Dims input;  // The space that the network was given.
    std::string_view layout;

    [[nodiscard]] Dims shape() const;

    // The keys n, in and layout; and the keys dims and layout.
    [[nodiscard]] std::string image_keys() const;
    [[nodiscard]] std::string tensor_keys() const;
};

struct Transformer {
    std::int64_t width;
    std::int64_t heads;
    std::int64_t hidden;   // Of its feed-forward layers.
    std::int64_t outputs;  // Classes, or the vocabulary.
    std::int64_t tokens;   // 0 if sequences have any length.
    bool generates;        // A token at a time, after a prompt.
};

// The activations of a transformer.
struct Tokens : Use {
    Transformer model;
    std::int64_t queries;  // In each sequence.
    std::int64_t keys;

    [[nodiscard]] std::int64_t rows() const { return batch * queries; }
};

Use draw_use(Dice& dice);
Features draw_features(Dice& dice);
Tokens draw_tokens(Dice& dice);

}  // namespace lanewise::bench
