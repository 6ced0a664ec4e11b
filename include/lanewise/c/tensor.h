#pragma once

#include "lanewise/c/core.h"

#ifdef __cplusplus
extern "C" {
#endif

/// The most dimensions that a tensor may have.
#define LANEWISE_MAX_RANK 12

/// The type of a tensor's elements. data_type.hpp says how they are converted.
typedef int32_t lanewise_type;
enum {
    LANEWISE_TYPE_DEFAULT = 0,  ///< Only where a default is stated.
    LANEWISE_F32 = 1,
    LANEWISE_S32 = 2,
    LANEWISE_S8 = 3,
    LANEWISE_U8 = 4,
    LANEWISE_BF16 = 5,
    LANEWISE_F16 = 6,
    LANEWISE_F8_E4M3 = 7,
    LANEWISE_F8_E5M2 = 8,
    LANEWISE_S4 = 9,  ///< Two to a byte, the even element in the low bits.
    LANEWISE_U4 = 10,
    LANEWISE_S64 = 11,  ///< For indices only.
};

/// The width of one element.
LANEWISE_API lanewise_status lanewise_type_bits(lanewise_type type, int* bits);

/// Such as "bf16". It lasts for ever.
LANEWISE_API lanewise_status lanewise_type_name(lanewise_type type, const char** name);

/// Describes an array: its type, its shape, and where each element lies, counted in elements from
/// the array's pointer. It is immutable and holds no data. A shape is in the logical order, such as
/// (N, C, H, W), whatever the order in memory. Each list below has `rank` entries.
typedef struct lanewise_tensor lanewise_tensor;

/// Row-major, without gaps. A rank of 0 gives a scalar.
LANEWISE_API lanewise_status lanewise_tensor_dense(lanewise_type type, size_t rank,
                                                   const int64_t* shape, lanewise_tensor** tensor);

/// Without gaps, with the dimensions nested as `order` lists them, outermost first.
LANEWISE_API lanewise_status lanewise_tensor_ordered(lanewise_type type, size_t rank,
                                                     const int64_t* shape, const int64_t* order,
                                                     lanewise_tensor** tensor);

/// For a shape (N, C, space...): without gaps, with C innermost.
LANEWISE_API lanewise_status lanewise_tensor_channels_last(lanewise_type type, size_t rank,
                                                           const int64_t* shape,
                                                           lanewise_tensor** tensor);

/// For a shape (N, C, space...): blocks of `block` channels innermost, the last block padded.
LANEWISE_API lanewise_status lanewise_tensor_channels_blocked(lanewise_type type, size_t rank,
                                                              const int64_t* shape, int64_t block,
                                                              lanewise_tensor** tensor);

/// Any strides: negative ones reverse, and zero broadcasts an input.
LANEWISE_API lanewise_status lanewise_tensor_strided(lanewise_type type, size_t rank,
                                                     const int64_t* shape, const int64_t* strides,
                                                     int64_t offset, lanewise_tensor** tensor);

/// An index is split over its dimension's pieces like the digits of a number, and each digit is
/// multiplied by its piece's stride.
typedef struct lanewise_piece {
    int64_t extent;
    int64_t stride;
} lanewise_piece;

/// The general form. `pieces` has counts[0] pieces for dimension 0, outermost first, then counts[1]
/// for dimension 1, and so on. Where extents multiply to more than the size, the rest is padding.
LANEWISE_API lanewise_status lanewise_tensor_from_pieces(lanewise_type type, size_t rank,
                                                         const int64_t* shape, const size_t* counts,
                                                         const lanewise_piece* pieces,
                                                         int64_t offset, lanewise_tensor** tensor);

/// The same layout with another type, or by default with the same.
LANEWISE_API lanewise_status lanewise_tensor_copy(const lanewise_tensor* tensor, lanewise_type type,
                                                  lanewise_tensor** copy);

/// A view whose dimension i is the tensor's dimension order[i].
LANEWISE_API lanewise_status lanewise_tensor_permuted(const lanewise_tensor* tensor, size_t rank,
                                                      const int64_t* order, lanewise_tensor** view);

/// A view with the last two dimensions exchanged.
LANEWISE_API lanewise_status lanewise_tensor_transposed(const lanewise_tensor* tensor,
                                                        lanewise_tensor** view);

/// A view of a larger shape, by NumPy's rule.
LANEWISE_API lanewise_status lanewise_tensor_broadcast(const lanewise_tensor* tensor, size_t rank,
                                                       const int64_t* shape,
                                                       lanewise_tensor** view);

LANEWISE_API void lanewise_tensor_destroy(lanewise_tensor* tensor);

/// A tensor as a whole. The tensor lends its shape.
typedef struct lanewise_tensor_info {
    size_t struct_size;
    lanewise_type type;
    lanewise_bool is_strided;  ///< Whether it has no blocks and no padding.
    size_t rank;
    const int64_t* shape;
    int64_t elements;  ///< Padding is not counted.
    int64_t offset;    ///< Of the element at index (0, 0, ...).

    /// The offsets of all elements and padding are from the one up to below the other.
    int64_t reach_begin;
    int64_t reach_end;

    /// From the pointer to the end of the reach: what to allocate, unless reach_begin is negative.
    size_t bytes;
} lanewise_tensor_info;

LANEWISE_API lanewise_status lanewise_tensor_get_info(const lanewise_tensor* tensor,
                                                      lanewise_tensor_info* info);

/// One dimension of a tensor, which lends its pieces.
typedef struct lanewise_dimension_info {
    size_t struct_size;
    int64_t size;
    int64_t padded_size;
    int64_t stride;                ///< 0 unless there is exactly one piece.
    const lanewise_piece* pieces;  ///< Outermost first. None has extent 1, so there may be none.
    size_t piece_count;
} lanewise_dimension_info;

/// Lists them, in the logical order.
LANEWISE_API lanewise_status lanewise_tensor_dimension(const lanewise_tensor* tensor, size_t index,
                                                       lanewise_dimension_info* info);

/// Where an element lies. The index may point into the padding.
LANEWISE_API lanewise_status lanewise_tensor_offset_of(const lanewise_tensor* tensor, size_t rank,
                                                       const int64_t* index, int64_t* offset);

/// Whether the two have one type and shape, and place every element alike.
LANEWISE_API lanewise_status lanewise_tensor_equal(const lanewise_tensor* first,
                                                   const lanewise_tensor* second,
                                                   lanewise_bool* equal);

/// For people to read, such as "f32 (1, 64, 56, 56) channels last".
LANEWISE_API lanewise_status lanewise_tensor_explain(const lanewise_tensor* tensor,
                                                     const char** text);

#ifdef __cplusplus
}
#endif
