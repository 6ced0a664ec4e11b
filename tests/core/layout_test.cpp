#include "lanewise/layout.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <limits>
#include <numeric>

#include "support/array.hpp"
#include "support/errors.hpp"
#include "support/random_layout.hpp"

namespace lanewise {

void PrintTo(const Layout& layout, std::ostream* stream) { *stream << layout.to_string(); }

namespace test {
namespace {

constexpr Index limit = Index{1} << 58;
constexpr int random_layouts = 300;

Dims strides_of(const Layout& layout) {
    Dims strides(layout.rank());
    for (int dim = 0; dim < layout.rank(); ++dim) strides[dim] = layout.stride(dim);
    return strides;
}

Dims reach_of(const Layout& layout) { return {layout.reach().begin, layout.reach().end}; }

Dims random_shape(Random& random) {
    Dims shape(random.between(0, 4));
    for (Index& size : shape) size = random.between(1, 5);
    return shape;
}

// Each element's offset, by Layout::offset_of.
Array offsets_of(const Layout& layout) {
    Array offsets = Array::filled(layout.shape(), 0);
    for (Index i = 0; i < offsets.size(); ++i) {
        offsets[i] = static_cast<double>(layout.offset_of(index_at(layout.shape(), i)));
    }
    return offsets;
}

TEST(Layout, CommonLayouts) {
    const Dims shape = {2, 3, 4, 5};
    EXPECT_EQ(strides_of(Layout::dense(shape)), (Dims{60, 20, 5, 1}));
    EXPECT_EQ(strides_of(Layout::channels_last(shape)), (Dims{60, 1, 15, 3}));
    EXPECT_EQ(strides_of(Layout::ordered(shape, {3, 1, 0, 2})), (Dims{4, 8, 1, 24}));
    EXPECT_EQ(Layout::dense(shape).elements(), 120);
    EXPECT_EQ(Layout::dense(shape).size(-1), 5);
    EXPECT_EQ(Layout::dense(shape).stride(-4), 60);
}

TEST(Layout, BlocksPadTheirDimension) {
    const Layout blocked = Layout::channels_blocked({2, 19, 3}, 8);
    EXPECT_FALSE(blocked.is_strided());
    EXPECT_EQ(blocked.elements(), 114);
    EXPECT_EQ(blocked.padded_size(1), 24);
    EXPECT_EQ(blocked.offset_of(Dims{1, 10, 2}), 72 + 24 + 2 + 16);
    EXPECT_EQ(blocked.offset_of(Dims{1, 23, 2}), 143);
    EXPECT_EQ(reach_of(blocked), (Dims{0, 144}));
    EXPECT_FALSE(Layout::channels_blocked({2, 3, 3}, 8).is_strided());
}

TEST(Layout, AScalarHasOneElement) {
    EXPECT_EQ(Layout(), Layout::dense({}));
    EXPECT_EQ(Layout().elements(), 1);
    EXPECT_EQ(reach_of(Layout()), (Dims{0, 1}));
    EXPECT_EQ(Layout::strided({}, {}, 7).offset_of({}), 7);
}

TEST(Layout, EmptyLayoutsOfOneShapeAreEqual) {
    const Layout empty = Layout::strided({3, 0, 2}, {-7, 100, 5}, 9);
    EXPECT_EQ(empty, Layout::dense({3, 0, 2}));
    EXPECT_EQ(empty, Layout::channels_blocked({3, 0, 2}, 16));
    EXPECT_NE(empty, Layout::dense({0, 3, 2}));
    EXPECT_EQ(empty.elements(), 0);
    EXPECT_EQ(reach_of(empty), (Dims{0, 0}));
}

TEST(Layout, TheStrideOfASizeOfOneIsIgnored) {
    const Layout layout = Layout::strided({1, 4}, {std::numeric_limits<Index>::max(), 1});
    EXPECT_EQ(layout, Layout::dense({1, 4}));
    EXPECT_EQ(layout.stride(0), 0);
    EXPECT_TRUE(layout.pieces(0).empty());
    EXPECT_EQ(Layout::channels_last({2, 1, 3, 3}), Layout::dense({2, 1, 3, 3}));
}

TEST(Layout, PiecesThatContinueEachOtherMerge) {
    EXPECT_EQ(Layout::from_pieces({24}, {{{2, -12}, {1, 99}, {3, -4}, {4, -1}}}),
              Layout::strided({24}, {-1}));
    EXPECT_EQ(Layout::channels_blocked({2, 8, 3, 3}, 8), Layout::channels_last({2, 8, 3, 3}));
    EXPECT_EQ(Layout::channels_blocked({2, 8, 3, 3}, 1), Layout::dense({2, 8, 3, 3}));
    EXPECT_EQ(Layout::channels_blocked({2, 32, 1, 1}, 8), Layout::dense({2, 32, 1, 1}));
}

// Small extents and strides, so that different pieces often mean the same.
TEST(Layout, LayoutsAreEqualExactlyIfTheyPlaceEveryElementAlike) {
    Random random(1);
    std::vector<Layout> layouts;
    std::vector<std::vector<double>> placements;
    for (int i = 0; i < random_layouts; ++i) {
        std::vector<Layout::Piece> pieces;
        for (const Index extent : random.pick<Dims>({{8}, {2, 4}, {4, 1, 2}, {2, 2, 2}})) {
            pieces.push_back({extent, random.pick({0, 1, 2, 4})});
        }
        layouts.push_back(Layout::from_pieces({8}, {pieces}, random.between(0, 1)));
        placements.push_back(offsets_of(layouts.back()).values);
        for (int j = 0; j < i; ++j) {
            ASSERT_EQ(layouts[i] == layouts[j], placements[i] == placements[j])
                << layouts[i].to_string() << " and " << layouts[j].to_string();
        }
    }
}

TEST(Layout, OffsetsAndReachFollowThePieces) {
    Random random(2);
    for (int i = 0; i < random_layouts; ++i) {
        const Layout layout = random_layout(random, random_shape(random), {.broadcast = true});
        const std::vector<Index> offsets = element_offsets(layout);
        ASSERT_TRUE(std::ranges::equal(offsets_of(layout).values, offsets)) << layout.to_string();
        const auto [lowest, highest] = std::ranges::minmax(padded_offsets(layout));
        ASSERT_EQ(reach_of(layout), (Dims{lowest, highest + 1})) << layout.to_string();
    }
}

TEST(Layout, ViewsMoveNoElement) {
    Random random(3);
    for (int i = 0; i < random_layouts; ++i) {
        const Dims larger = random_shape(random);
        const Layout layout = random_layout(random, random_broadcast_shape(random, larger));
        Dims order(layout.rank());
        std::iota(order.begin(), order.end(), 0);
        random.shuffle(order);
        const Array offsets = offsets_of(layout);
        ASSERT_EQ(offsets_of(layout.permuted(order)).values, offsets.permuted(order).values)
            << layout.to_string() << " permuted " << to_string(order);
        ASSERT_EQ(offsets_of(layout.broadcast_to(larger)).values,
                  offsets.broadcast_to(larger).values)
            << layout.to_string() << " broadcast to " << to_string(larger);
    }
    EXPECT_EQ(Layout::dense({2, 3, 4}).transposed(), Layout::strided({2, 4, 3}, {12, 1, 4}));
    EXPECT_EQ(Layout::dense({1, 3}).broadcast_to({0, 3}).elements(), 0);
}

TEST(Layout, Text) {
    EXPECT_EQ(Layout::dense({2, 3}).to_string(), "(2, 3)");
    EXPECT_EQ(Tensor::channels_last(u8, {1, 3, 5}).to_string(), "u8 (1, 3, 5) channels last");
    EXPECT_EQ(Layout::strided({2, 3}, {0, -2}, 4).to_string(), "(2, 3) strides (0, -2) offset 4");
    EXPECT_EQ(Layout::channels_blocked({2, 9, 3}, 8).to_string(),
              "(2, 9, 3) strides (48, 2:24 8:1, 8)");
}

TEST(Layout, TensorBytesRunFromThePointerToTheLastElement) {
    EXPECT_EQ(Tensor::dense(s32, {2, 3}).bytes(), 24U);
    EXPECT_EQ(Tensor::channels_blocked(s8, {1, 3, 2}, 8).bytes(), 16U);
    EXPECT_EQ(Tensor::strided(f32, {3}, {-2}, 5).bytes(), 24U);
    EXPECT_EQ(Tensor::strided(f32, {3}, {1}, -5).bytes(), 0U);
    EXPECT_EQ(Tensor::dense(f32, {3, 0}).bytes(), 0U);
    EXPECT_EQ(Tensor::dense(f32, {limit - 1}).bytes(), 4U * (limit - 1));
}

TEST(LayoutErrors, Shapes) {
    EXPECT_EQ(Layout::dense(Dims(max_rank, 2)).elements(), 4096);
    expect_error([] { return Layout::dense(Dims(13, 1)); }, "has rank 13, but the limit is 12");
    expect_error([] { return Layout::dense({2, -3}); },
                 "layout: shape (2, -3) has a negative size");
    expect_error([] { return Layout::channels_last({4}); },
                 "layout: shape (4) has no channels: it must be (N, C, space...)");
    expect_error([] { return Layout::channels_blocked({4}, 8); }, "has no channels");
    expect_error([] { return Layout::channels_blocked({1, 4}, 0); },
                 "layout: block is 0, but must be 1 or more");
    expect_error([] { return Layout::strided({2, 3}, {1}); },
                 "layout: shape (2, 3) has 2 dimensions, but strides are given for 1");
    for (const Dims& order : {Dims{0}, Dims{1, 1}, Dims{0, 2}, Dims{-1, 0}}) {
        const std::string message =
            "layout: order " + to_string(order) + " must name each dimension of shape (2, 3) once";
        expect_error([&] { return Layout::ordered({2, 3}, order); }, message);
        expect_error([&] { return Layout::dense({2, 3}).permuted(order); }, message);
    }
    expect_error([] { return bits_of(static_cast<DataType>(99)); }, "tensor: 99 is no DataType");
}

TEST(LayoutErrors, Pieces) {
    const auto of_eight = [](const std::vector<Layout::Piece>& pieces) {
        return [pieces] { return Layout::from_pieces({8}, {pieces}); };
    };
    expect_error([] { return Layout::from_pieces({8}, {}); }, "but pieces are given for 0");
    expect_error(of_eight({{2, 3}, {3, 1}}),
                 "layout: dimension 0 has size 8, but its pieces cover only 6");
    expect_error(of_eight({{-2, 4}, {-4, 1}}), "layout: dimension 0 has a negative extent");
    expect_error(of_eight(std::vector<Layout::Piece>(9, {2, 1})),
                 "layout: dimension 0 has 9 pieces, but the limit is 8");
    expect_error(of_eight({{limit / 2, 0}, {2, 0}}), "overflows");
}

TEST(LayoutErrors, Overflow) {
    expect_error([] { return Layout::dense({Index{1} << 32, Index{1} << 32}); },
                 "layout: shape (4294967296, 4294967296) overflows: sizes and offsets must stay "
                 "below 2^58");
    for (const Index huge :
         {limit, std::numeric_limits<Index>::max(), -limit, std::numeric_limits<Index>::min()}) {
        expect_error([&] { return Layout::strided({2}, {huge}); }, "overflows");
        expect_error([&] { return Layout::strided({2}, {1}, huge); }, "overflows");
        if (huge < 0) continue;
        expect_error([&] { return Layout::dense({huge}); }, "overflows");
        expect_error([&] { return Layout().broadcast_to({huge}); }, "overflows");
        expect_error([&] { return Layout::channels_blocked({1, 2, 2}, huge); }, "overflows");
    }
    expect_error([] { return Layout::strided({2, 2}, {limit / 2, limit / 2}); }, "overflows");
}

TEST(LayoutErrors, QueriesAndViews) {
    const Layout layout = Layout::dense({2, 3});
    expect_error([&] { return layout.size(2); }, "layout: shape (2, 3) has no dimension 2");
    expect_error([&] { return layout.stride(-3); }, "has no dimension -3");
    expect_error([] { return Layout::channels_blocked({1, 9, 3}, 8).stride(1); },
                 "is blocked, so it has no one stride");
    expect_error([&] { return layout.offset_of(Dims{1}); }, "but indices are given for 1");
    expect_error([&] { return layout.offset_of(Dims{1, 3}); },
                 "layout: index (1, 3) lies outside shape (2, 3)");
    expect_error([&] { return layout.offset_of(Dims{-1, 0}); }, "lies outside");
    expect_error([] { return Layout::dense({4}).transposed(); },
                 "layout: shape (4) has fewer than two dimensions to transpose");
    expect_error([&] { return layout.broadcast_to({4, 3}); },
                 "layout: shape (2, 3) does not broadcast to (4, 3)");
    expect_error([&] { return layout.broadcast_to({3}); }, "does not broadcast to (3)");
}

}  // namespace
}  // namespace test
}  // namespace lanewise
