// How often each pair of values is on in the states of a Potts model, as a folded block.
// machine/folding.py describes that form. A state costs one addition for each pair of units.
#pragma once

#include "problem.h"
#include "threads.h"

class PairCounts {
 public:
  PairCounts(Reader in, Reader out) {
    const int32_t* options = in.take<int32_t>("options", 3, {1})[0];
    threads_ = options[0], units_ = options[1], width_ = options[2];
    require(threads_ > 0 && units_ > 1 && width_ > 0 && units_ < UINT16_MAX / width_, "options");
    columns_ = units_ / 2 * width_;
    states_ = in.take<float>("states", units_ * width_);
    row_weights_ = in.take<float>("row weights", 1, {states_.rows}).data;
    counts_ = out.take<float>("results", columns_, {units_ * width_}).data;
    require(in.done() && out.done(), "arguments");
  }

  void run() {
    // The units are listed twice over, so that those after any unit stand side by side.
    values_.resize(states_.rows * 2 * units_);
    for (int64_t row = 0; row < states_.rows; row++) {
      uint16_t* values = &values_[row * 2 * units_];
      for_each_above(0.5f, states_[row], units_ * width_,
                     [&](uint32_t i) { values[i / uint32_t(width_)] = i % uint32_t(width_); });
      std::copy_n(values, units_, values + units_);
    }
    in_parallel(threads_for(threads_, double(states_.rows) * units_ * units_), units_,
                [&](int64_t unit) { count_unit(unit); });
  }

 private:
  static constexpr int BAND = 16;  // A unit's counts with this many others fit in the first cache.

  void count_unit(int unit) const {
    float* counts = counts_ + int64_t(unit) * width_ * columns_;
    std::fill_n(counts, int64_t(width_) * columns_, 0);
    const int partners = folded_partners(unit, units_), width = width_;
    for (int from = 0; from < partners; from += BAND)
      for (int64_t row = 0; row < states_.rows; row++) {
        const uint16_t* values = &values_[row * 2 * units_ + unit];
        const uint16_t* others = values + 1 + from;
        float* block = counts + int64_t(values[0]) * columns_ + from * width;
        const float weight = row_weights_[row];
#pragma GCC unroll 4
        for (int k = 0; k < std::min(BAND, partners - from); k++, block += width)
          block[others[k]] += weight;
      }
  }

  int threads_, units_, width_, columns_;
  Table<float> states_;  // Every unit has one entry on.
  const float* row_weights_;
  float* counts_;
  std::vector<uint16_t> values_;
};
