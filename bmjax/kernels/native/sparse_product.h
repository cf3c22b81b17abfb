// The matrix product left × right, for a left factor that is mostly zeros, as states are.
//
// A row of the result is a sum of the rows of `right` that the nonzero entries pick. It is computed
// by tiles of `right` that fit in the first-level cache. The terms are added in order, so the
// result does not depend on the number of threads.
//
// If many entries are ones, as in a hidden layer, a tile holds the seven sums of every three rows,
// and three entries pick one of those: the method of the Four Russians (Arlazarov and others,
// 1970).
#pragma once

#include "problem.h"
#include "threads.h"

class SparseProduct {
 public:
  // Either factor may be given as its transpose.
  SparseProduct(Reader in, Reader out) {
    const int32_t* options = in.take<int32_t>("options", 6, {1})[0];
    threads_ = options[0], rows_ = options[1], inner_ = options[2], columns_ = options[3];
    is_left_transposed_ = options[4], is_right_transposed_ = options[5];
    require(threads_ > 0 && rows_ > 0 && inner_ > 0 && columns_ > 0, "options");
    left_ = in.take<float>("factors", inner_, {rows_}).data;
    right_ = in.take<float>("factors", inner_, {columns_}).data;
    result_ = out.take<float>("results", columns_, {rows_}).data;
    require(in.done() && out.done(), "arguments");
    sums_triples_ = gains_by_triples();
    const int max_rows = sums_triples_ ? MAX_TILE_ROWS / 7 * 3 : MAX_TILE_ROWS;
    const int bands = (inner_ + max_rows - 1) / max_rows;
    tile_rows_ = round_up((inner_ + bands - 1) / bands, WIDTH);
  }

  void run() {
    list_terms();
    const double clocks = double(starts_.back()) * columns_ / WIDTH / 2;
    in_parallel(threads_for(threads_, clocks), (columns_ + TILE_COLUMNS - 1) / TILE_COLUMNS,
                [&](int64_t strip) { multiply_strip(strip * TILE_COLUMNS); });
  }

 private:
  static constexpr int VECTORS = 8, TILE_COLUMNS = VECTORS * WIDTH, MAX_TILE_ROWS = 112;
  static constexpr int MIN_ROWS_FOR_TRIPLES = 48;  // Fewer would not use the sums often enough.

  // A nonzero entry of `left`, with the offset in a tile of the row that it multiplies.
  struct Term {
    int32_t offset;
    float factor;
  };

  // Whether `left` has only zeros and ones, and enough ones to pay for the sums of triples.
  bool gains_by_triples() const {
    if (rows_ < MIN_ROWS_FOR_TRIPLES || is_left_transposed_) return false;
    if (3 * std::count(left_, left_ + inner_, 1.f) < inner_) return false;
    int others = 0;
    for (int64_t k = 0; k < int64_t(rows_) * inner_; k++)
      others |= (left_[k] != 0) & (left_[k] != 1);
    return !others;
  }

  // A tile has the band's rows, and then for each triple a b c the sums ab, ac, bc and abc.
  int row_in_tile(int triple, int members) const {
    constexpr int PLACES[] = {0, 0, 1, 0, 2, 1, 2, 3};
    return PLACES[members] + (members & (members - 1) ? tile_rows_ + 4 * triple : 3 * triple);
  }

  void add_sums_of_triples(float* tile, int count) const {
    for (int triple = 0; 3 * triple < count; triple++) {
      const float* rows = tile + 3 * triple * TILE_COLUMNS;
      float* sums = tile + (tile_rows_ + 4 * triple) * TILE_COLUMNS;
      for (int k = 0; k < TILE_COLUMNS; k += WIDTH) {
        const Floats a = load<Floats>(rows + k), b = load<Floats>(rows + TILE_COLUMNS + k);
        const Floats c = load<Floats>(rows + 2 * TILE_COLUMNS + k);
        store(sums + k, a + b), store(sums + TILE_COLUMNS + k, a + c);
        store(sums + 2 * TILE_COLUMNS + k, b + c), store(sums + 3 * TILE_COLUMNS + k, a + b + c);
      }
    }
  }

  // List the terms by band of `tile_rows_` inner indices, and within a band by row.
  void list_terms() {
    terms_ = Buffer<Term>(int64_t(rows_) * inner_);
    Buffer<float> transposed(is_left_transposed_ ? int64_t(rows_) * tile_rows_ : 0);
    Term* next = terms_.data();
    starts_ = {0};
    int offsets[MAX_TILE_ROWS / 7][8];
    for (int triple = 0; triple < MAX_TILE_ROWS / 7; triple++)
      for (int members = 0; members < 8; members++)
        offsets[triple][members] = row_in_tile(triple, members) * TILE_COLUMNS;
    for (int from = 0; from < inner_; from += tile_rows_) {
      const int count = std::min(tile_rows_, inner_ - from);
      if (is_left_transposed_)
        transpose(left_ + int64_t(from) * rows_, rows_, transposed.data(), count, count, rows_);
      for (int64_t row = 0; row < rows_; row++) {
        const float* factors =
            is_left_transposed_ ? &transposed[row * count] : left_ + row * inner_ + from;
        if (sums_triples_) {
          uint64_t ones = bits_above(0, factors, count);
          for (int triple = 0; ones; triple++, ones >>= 3) {
            *next = {offsets[triple][ones & 7], 1};
            next += (ones & 7) != 0;
          }
        } else {
          for_each_above(0, factors, count,
                         [&](int k) { *next++ = {k * TILE_COLUMNS, factors[k]}; });
        }
        starts_.push_back(next - terms_.data());
      }
    }
  }

  // Compute the result's columns from `first` on, as many as a tile has.
  void multiply_strip(int first) const {
    const int width = std::min(TILE_COLUMNS, columns_ - first);
    alignas(64) float tile[MAX_TILE_ROWS * TILE_COLUMNS], last_columns[TILE_COLUMNS];
    // Between bands the sums are kept on whole cache lines, which the result's rows may not be.
    const Buffer<float> partial_sums(inner_ > tile_rows_ ? int64_t(rows_) * TILE_COLUMNS : 0);
    if (width < TILE_COLUMNS || sums_triples_)
      std::fill_n(tile, (tile_rows_ + 2 * sums_triples_) * TILE_COLUMNS, 0);
    const int64_t* start = starts_.data();
    for (int from = 0; from < inner_; from += tile_rows_) {
      const int count = std::min(tile_rows_, inner_ - from);
      if (is_right_transposed_)
        transpose(right_ + int64_t(first) * inner_ + from, inner_, tile, TILE_COLUMNS, width,
                  count);
      else
        for (int64_t k = 0; k < count; k++)
          copy_row(right_ + (from + k) * columns_ + first, width, tile + k * TILE_COLUMNS);
      if (sums_triples_) add_sums_of_triples(tile, count);
      for (int64_t row = 0; row < rows_; row++, start++) {
        float* result = result_ + row * columns_ + first;
        const float* old_sums = from ? &partial_sums[row * TILE_COLUMNS] : nullptr;
        float* sums = from + count < inner_   ? &partial_sums[row * TILE_COLUMNS]
                      : width == TILE_COLUMNS ? result
                                              : last_columns;
        add_terms(tile, &terms_[start[0]], &terms_[start[1]], old_sums, sums);
        if (sums == last_columns) copy_row(sums, width, result);
      }
    }
  }

  // This is quicker than a call of memcpy. The last vector may overlap the one before.
  static void copy_row(const float* from, int width, float* to) {
    if (width < WIDTH) return (void)std::memcpy(to, from, width * sizeof(float));
#pragma GCC unroll 8
    for (int k = 0; k < TILE_COLUMNS; k += WIDTH) {
      const int at = std::min(k, width - WIDTH);
      store(to + at, load<Floats>(from + at));
    }
  }

  static void add_terms(const float* tile, const Term* term, const Term* end, const float* old_sums,
                        float* result) {
    Floats sums[VECTORS];
    for (int v = 0; v < VECTORS; v++)
      sums[v] = old_sums ? load<Floats>(old_sums + v * WIDTH) : Floats{};
    for (; term < end; term++) {
      const float* row = tile + term->offset;
      for (int v = 0; v < VECTORS; v++) sums[v] += term->factor * load<Floats>(row + v * WIDTH);
    }
    for (int v = 0; v < VECTORS; v++) store(result + v * WIDTH, sums[v]);
  }

  int threads_, rows_, inner_, columns_, tile_rows_;
  bool is_left_transposed_, is_right_transposed_, sums_triples_;
  const float *left_, *right_;
  float* result_;
  Buffer<Term> terms_;
  std::vector<int64_t> starts_;  // Where each band and row starts in `terms_`.
};
