#include "memory.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>

#include "support/numbers.hpp"

namespace lanewise::test {
namespace {

constexpr std::uint8_t untouched = 0xFF;

DataType data_type_of(Type type) {
    switch (type) {
        case dnnl_f32: return f32;
        case dnnl_bf16: return bf16;
        case dnnl_f16: return f16;
        case dnnl_f8_e4m3: return f8_e4m3;
        case dnnl_f8_e5m2: return f8_e5m2;
        case dnnl_s32: return s32;
        case dnnl_s8: return s8;
        case dnnl_u8: return u8;
        case dnnl_s4: return s4;
        case dnnl_u4: return u4;
        default: throw std::runtime_error(fmt::format("no numbers of type {}", dnnl_dt2str(type)));
    }
}

dnnl_format_tag_t tag_of(const Tensor& tensor) {
    if (tensor.tag != dnnl_format_tag_undef) return tensor.tag;
    if (tensor.format == Format::any) return dnnl_format_tag_any;
    if (tensor.rank() < 3 || tensor.rank() > 5) return dnnl_format_tag_undef;
    constexpr dnnl_format_tag_t eights[] = {dnnl_nCw8c, dnnl_nChw8c, dnnl_nCdhw8c};
    constexpr dnnl_format_tag_t sixteens[] = {dnnl_nCw16c, dnnl_nChw16c, dnnl_nCdhw16c};
    if (tensor.format == Format::blocked8) return eights[tensor.rank() - 3];
    return tensor.format == Format::blocked16 ? sixteens[tensor.rank() - 3] : dnnl_format_tag_undef;
}

Dims strides_of(const Tensor& tensor) {
    Dims innermost_first(tensor.dims.size());
    std::iota(innermost_first.rbegin(), innermost_first.rend(), 0);
    if (tensor.rank() > 1 && tensor.format == Format::channels_last) {
        std::rotate(innermost_first.begin(), innermost_first.end() - 2, innermost_first.end() - 1);
    } else if (tensor.rank() > 1 && tensor.format == Format::transposed) {
        std::swap(innermost_first[0], innermost_first[1]);
    } else if (tensor.format == Format::reversed) {
        std::ranges::reverse(innermost_first);
    }
    Dims strides(tensor.dims.size());
    for (Index stride = 1, gap = tensor.format == Format::gapped ? 4 : 0;
         const Index dim : innermost_first) {
        strides[dim] = stride;
        stride *= std::max<Index>(tensor.dims[dim], 1) + std::exchange(gap, 0);
    }
    return strides;
}

}  // namespace

void check(dnnl_status_t status, const char* what) {
    if (status == dnnl_success) return;
    throw std::runtime_error(fmt::format("{} gave {}", what, dnnl_status2str(status)));
}

dnnl_engine_t engine() {
    static dnnl_engine_t cpu = nullptr;
    if (cpu == nullptr) check(dnnl_engine_create(&cpu, dnnl_cpu, 0), "dnnl_engine_create");
    return cpu;
}

dnnl_stream_t stream() {
    static dnnl_stream_t ordered = nullptr;
    if (ordered == nullptr) {
        check(dnnl_stream_create(&ordered, engine(), dnnl_stream_in_order), "dnnl_stream_create");
    }
    return ordered;
}

Descriptor own(dnnl_memory_desc_t descriptor) { return {descriptor, dnnl_memory_desc_destroy}; }

Index Tensor::elements() const {
    return std::accumulate(dims.begin(), dims.end(), Index{1}, std::multiplies());
}

Descriptor Tensor::describe() const {
    dnnl_memory_desc_t made = nullptr;
    if (const dnnl_format_tag_t named = tag_of(*this); named != dnnl_format_tag_undef) {
        check(dnnl_memory_desc_create_with_tag(&made, rank(), dims.data(), type, named), "a tag");
    } else if (format == Format::view) {
        Tensor parent = in(Format::plain);
        for (Index& size : parent.dims) size += 2;
        const Dims offsets(dims.size(), 2);
        check(dnnl_memory_desc_create_submemory(&made, parent.describe().get(), dims.data(),
                                                offsets.data()),
              "sub-memory");
    } else {
        check(dnnl_memory_desc_create_with_strides(&made, rank(), dims.data(), type,
                                                   strides_of(*this).data()),
              "strides");
    }
    return own(made);
}

std::string Tensor::to_string() const {
    constexpr const char* names[] = {"any",        "plain",    "last",   "8c",  "16c",
                                     "transposed", "reversed", "gapped", "view"};
    return fmt::format(
        "{}:{}:{}", fmt::join(dims, "x"), dnnl_dt2str(type),
        tag != dnnl_format_tag_undef ? dnnl_fmt_tag2str(tag) : names[static_cast<int>(format)]);
}

Dims query_array(Borrowed descriptor, dnnl_query_t what) {
    const dnnl_dims_t* array = nullptr;
    if (dnnl_memory_desc_query(descriptor, what, &array) != dnnl_success) return {};
    const bool of_blocks = what == dnnl_query_inner_blks || what == dnnl_query_inner_idxs;
    const int count =
        query<int>(descriptor, of_blocks ? dnnl_query_inner_nblks_s32 : dnnl_query_ndims_s32);
    return count == 0 ? Dims() : Dims(*array, *array + count);
}

int rank_of(dnnl_format_tag_t tag) {
    const Dims ones(DNNL_MAX_NDIMS, 1);
    for (int rank = 1; rank <= DNNL_MAX_NDIMS; ++rank) {
        dnnl_memory_desc_t made = nullptr;
        if (dnnl_memory_desc_create_with_tag(&made, rank, ones.data(), dnnl_f32, tag) ==
            dnnl_success) {
            dnnl_memory_desc_destroy(made);
            return rank;
        }
    }
    return 0;
}

bool is_integer(Type type) { return !is_floating(data_type_of(type)); }

double rounded(double value, Type type) { return rounded(value, data_type_of(type)); }

void write_element(void* data, Index offset, Type type, double value) {
    write_element(data, offset, data_type_of(type), value);
}

double read_element(const void* data, Index offset, Type type) {
    return read_element(data, offset, data_type_of(type));
}

Values random_values(Random& random, Index count, Type type, Range range) {
    Values values(count);
    for (double& value : values) {
        value = random.uniform(range.low, range.high);
        if (range.step > 0) value = std::round(value / range.step) * range.step;
        value = rounded(value, type);
    }
    return values;
}

Memory::Memory(Borrowed descriptor) : size_(dnnl_memory_desc_get_size(descriptor)) {
    size_ += query<Index>(descriptor, dnnl_query_submemory_offset_s64) *
             (size_ == 0 ? 0 : dnnl_data_type_size(query<Type>(descriptor, dnnl_query_data_type)));
    bytes_.assign(size_ + 3 * guard, untouched);
    data_ = bytes_.data() + 2 * guard - reinterpret_cast<std::uintptr_t>(bytes_.data()) % guard;
    check(dnnl_memory_create(&handle_, descriptor, engine(), data_), "dnnl_memory_create");
    check(dnnl_memory_get_memory_desc(handle_, &descriptor_), "dnnl_memory_get_memory_desc");
}

Dims Memory::offsets() const {
    const Dims dims = query_array(descriptor_, dnnl_query_dims);
    const Dims strides = query_array(descriptor_, dnnl_query_strides);
    const Dims blocks = query_array(descriptor_, dnnl_query_inner_blks);
    const Dims blocked_dims = query_array(descriptor_, dnnl_query_inner_idxs);
    const auto offset_along = [&](Index dim, Index index) {
        Index offset = 0;
        for (Index block = std::ssize(blocks) - 1, stride = 1; block >= 0; --block) {
            if (blocked_dims[block] == dim) {
                offset += index % blocks[block] * stride;
                index /= blocks[block];
            }
            stride *= blocks[block];
        }
        return offset + index * strides.at(dim);
    };
    Dims all{query<Index>(descriptor_, dnnl_query_submemory_offset_s64)};
    for (Index dim = 0; dim < std::ssize(dims); ++dim) {
        Dims along(dims[dim]);
        for (Index index = 0; index < dims[dim]; ++index) along[index] = offset_along(dim, index);
        for (const Index outer : std::exchange(all, {})) {
            for (const Index inner : along) all.push_back(outer + inner);
        }
    }
    return all;
}

bool Memory::is_padded() const {
    return query_array(descriptor_, dnnl_query_dims) !=
           query_array(descriptor_, dnnl_query_padded_dims);
}

void Memory::write(const Values& values) {
    if (is_padded()) std::fill_n(data_, size_, 0);
    const auto type = query<Type>(descriptor_, dnnl_query_data_type);
    for (std::size_t i = 0; const Index offset : offsets()) {
        write_element(data_, offset, type, values.at(i++));
    }
}

Values Memory::read() const {
    const auto type = query<Type>(descriptor_, dnnl_query_data_type);
    Values values;
    for (const Index offset : offsets()) values.push_back(read_element(data_, offset, type));
    return values;
}

bool Memory::has_clean_padding() const {
    const std::uint8_t filler = is_padded() ? 0 : untouched;
    const int bits = bits_of(data_type_of(query<Type>(descriptor_, dnnl_query_data_type)));
    std::vector<std::uint8_t> rest(data_, data_ + size_);
    for (const Index offset : offsets()) {
        std::fill_n(rest.begin() + offset * bits / 8, (bits + 7) / 8, filler);
    }
    return rest == std::vector<std::uint8_t>(size_, filler);
}

bool Memory::has_clean_guards() const {
    return std::count(data_ - guard, data_, untouched) == guard &&
           std::count(data_ + size_, data_ + size_ + guard, untouched) == guard;
}

dnnl_status_t Memory::reorder_to(const Memory& other) const {
    dnnl_primitive_desc_t described = nullptr;
    dnnl_status_t status = dnnl_reorder_primitive_desc_create(&described, descriptor_, engine(),
                                                              other.descriptor_, engine(), nullptr);
    dnnl_primitive_t primitive = nullptr;
    if (status == dnnl_success) status = dnnl_primitive_create(&primitive, described);
    const dnnl_exec_arg_t arguments[] = {{DNNL_ARG_FROM, handle_}, {DNNL_ARG_TO, other.handle_}};
    if (status == dnnl_success) status = dnnl_primitive_execute(primitive, stream(), 2, arguments);
    dnnl_primitive_desc_destroy(described);
    dnnl_primitive_destroy(primitive);
    return status;
}

}  // namespace lanewise::test
