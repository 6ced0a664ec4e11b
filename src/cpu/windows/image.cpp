#include "cpu/windows/image.hpp"

#include <bit>
#include <utility>

#include "cpu/boxes.hpp"

namespace lanewise::cpu::windows {

Block Block::lanes_last(DataType type, Index lanes, const Extents& extents) {
    const Index pixel = lanes * bytes_of(type);
    return {nullptr,
            type,
            bytes_of(type),
            {extents[1] * extents[2] * pixel, extents[2] * pixel, pixel},
            0};
}

bool Image::fits(const Tensor& tensor) {
    for (int dim = 2; dim < tensor.rank(); ++dim) {
        if (!even_stride(tensor, dim)) return false;
    }
    return true;
}

Image::Image(const Tensor& tensor)
    : layout_(&tensor.layout),
      bytes_(bytes_of(tensor.type)),
      format_{nullptr, tensor.type, bytes_, {}, 0} {
    if (tensor.size(1) > 1) {
        format_.lane = offset_along(1, 1);
        if (!even_stride(tensor, 1)) block_ = layout_->pieces(1).back().extent;
    }
    for (int dim = 2; dim < tensor.rank(); ++dim) {
        format_.strides[dim + 3 - tensor.rank()] = *even_stride(tensor, dim);
    }
}

Sweep Image::even_blocks(const Part& part, Index run) const {
    if (run != block_ || layout_->pieces(1).size() != 2) return {};
    return {part.channels.size() / run, layout_->pieces(1).front().stride * bytes_};
}

bool Image::can_merge_batch() const {
    const Index channels = layout_->size(1);
    return block_ == 0 && layout_->pieces(0).size() <= 1 &&
           (channels == 1 || offset_along(0, 1) == channels * format_.lane);
}

void Image::merge_batch() {
    if (layout_->size(1) == 1) format_.lane = offset_along(0, 1);
}

bool Image::has_planes(int dim, Index run) const {
    const auto pieces = layout_->pieces(dim);
    return pieces.size() <= 1 || (pieces.size() == 2 && pieces.back().extent == run);
}

bool Image::pads_only(Index block) const {
    for (int dim = 0; dim < layout_->rank(); ++dim) {
        if (layout_->padded_size(dim) != round_up(layout_->size(dim), dim == 1 ? block : 1))
            return false;
    }
    return block_ == block && format_.lane == bytes_;
}

void Image::narrow() {
    static_assert(std::endian::native == std::endian::little);
    if (format_.type == s64 && format_.lane != bytes_) format_.type = s32;
}

Block Image::at(const std::byte* origin, const Part& part) const {
    Index offset = offset_along(0, part.image);
    offset +=
        block_ == 0 ? part.channels.begin * format_.lane : offset_along(1, part.channels.begin);
    for (int i = 0; i < 3; ++i) offset += part.region[i].begin * format_.strides[i];
    return format_.at(origin + offset);
}

Index Image::offset_along(int dim, Index index) const {
    Index offset = 0;
    auto pieces = layout_->pieces(dim);
    for (; pieces.size() > 1; pieces = pieces.first(pieces.size() - 1)) {
        offset += index % pieces.back().extent * pieces.back().stride;
        index /= pieces.back().extent;
    }
    return (offset + (pieces.empty() ? 0 : index * pieces.front().stride)) * bytes_;
}

PartCopy::PartCopy(const jit::Target& target, Direction direction, const Image& image,
                   const Block& scratch, Index channels, const Extents& extents)
    : direction_(direction), image_(&image), scratch_(scratch), vector_(target.lanes) {
    const Block& format = image.format();
    const Extents sizes = fused(extents);
    const Index run = image.block() == 0 ? channels : std::min(image.block(), channels);
    const Conversion conversion = direction == Direction::in
                                      ? Conversion{format.type, scratch.type}
                                      : Conversion{scratch.type, format.type};
    copy_ = {target, conversion, sweep(sizes[2], format.strides[2], scratch.strides[2]),
             sweep(run, format.lane, scratch.lane)};
    tail_ = sizes[2] % vector_;
    cycles_ = copy_.cycles() * volume({sizes[0], sizes[1], ceil_div(channels, run)}) +
              exposed_cycles * volume(extents) * static_cast<double>(channels) / target.lanes;
}

Extents PartCopy::fused(Extents extents) const {
    for (const int axis : {1, 0}) {
        const auto continues = [&](const Block& block) {
            return block.strides[axis] == extents[2] * block.strides[2];
        };
        if (continues(image_->format()) && continues(scratch_)) {
            extents[2] *= std::exchange(extents[axis], 1);
        }
    }
    return extents;
}

Sweep PartCopy::sweep(Index count, Index in_image, Index in_scratch) const {
    return direction_ == Direction::in ? Sweep{count, in_image, in_scratch}
                                       : Sweep{count, in_scratch, in_image};
}

void PartCopy::operator()(const std::byte* origin, std::byte* scratch, Part part) const {
    const auto [depths, rows, pixels] = fused(sizes_of(part.region));
    if (depths == 0 || rows == 0 || pixels == 0) return;

    // A tail that the kernel was not made for is quicker as one more whole vector.
    const Index tail = pixels > vector_ && pixels % vector_ != tail_ ? pixels % vector_ : 0;
    while (!part.channels.empty()) {
        const Index run = even_channels(part, image_->block());
        const Block image = image_->at(origin, part);
        const Sweep blocks = rows == 1 ? image_->even_blocks(part, run) : Sweep{};
        const Sweep planes = rows == 1 ? sweep(blocks.count, blocks.src, run * scratch_.lane)
                                       : sweep(rows, image.strides[1], scratch_.strides[1]);
        const auto copy = [&](Index depth, Index first, Index count) {
            std::byte* from = image.data + depth * image.strides[0] + first * image.strides[2];
            std::byte* to = scratch + depth * scratch_.strides[0] + first * scratch_.strides[2];
            if (direction_ == Direction::out) std::swap(from, to);
            copy_(from, to, count, run, planes);
        };
        for (Index depth = 0; depth < depths; ++depth) {
            copy(depth, 0, pixels - tail);
            if (tail > 0) copy(depth, pixels - vector_, vector_);
        }
        part.channels.begin += blocks.count * run;
        scratch += blocks.count * run * scratch_.lane;
    }
}

}  // namespace lanewise::cpu::windows
