// A block of chains whose gaps are kept up to date, so that only a flip pays for a unit's weights.
//
// Dense groups are cut into windows. A flip at once reaches its window's own gaps. It reaches the
// others when all the block's chains have been through, so they share its row in cache.
#pragma once

#include "graph.h"
#include "matrix.h"

class Gaps {
 public:
  static constexpr int MOST_CHAINS = 64;

  // One of `graph` and `matrix` is given.
  Gaps(const Problem& problem, const Graph* graph, const Matrix* matrix, int64_t first, int count)
      : problem_(problem),
        graph_(graph),
        matrix_(matrix),
        reach_(graph ? graph->reach.data() : matrix->reach.data()),
        first_(first),
        count_(count),
        stride_((problem.positions + WINDOW) | LINE),
        gaps_(count * stride_),
        signs_(count * stride_),
        locks_(count * stride_),
        best_(problem.best_states ? count * stride_ : 0),
        noise_(stride_) {
    for (int c = 0; c < count; c++) {
      const float* state = problem.states[first + c];
      const int8_t* known = problem.clamp[first + c];
      float *signs = &signs_[c * stride_], *locks = &locks_[c * stride_];
      std::fill_n(signs, stride_, 1), std::fill_n(locks, stride_, INF);
      for (const Group& group : problem.groups) {
        const int begin = group.begin, size = group.size, shift = group.first_index - begin;
        const int32_t moves = group.turn < 0 ? 0 : INT32_MIN;
        auto take = [=](auto index) {
          for (int p = begin; p < begin + size; p++) signs[p] = 1 - 2 * state[index(p)];
          for (int p = begin; p < begin + size; p++)  // the sign of a free unit's -1 goes to its ∞
            store(locks + p, 0x7F800000 | (known[index(p)] & moves));
        };
        graph ? take([&](int p) { return problem.index[p]; })
              : take([=](int p) { return p + shift; });
      }
      chain_keys_[c] = problem.key(first + c);
    }
    if (problem.best_states) std::copy_n(signs_.data(), count * stride_, best_.data());
    for (int g : problem.turns) cut(g);
    refresh();
  }

  const double* energies(bool afresh) {
    if (afresh) refresh();
    for (int c = 0; c < count_; c++) {
      const float *gaps = &gaps_[c * stride_], *signs = &signs_[c * stride_];
      set_to_biases(c, noise_.data());
      energies_[c] = 0;
      for (int from = 0; from < problem_.positions; from += 4 * WINDOW) {
        Floats sums{};
        for (int p = from; p < std::min(from + 4 * WINDOW, problem_.positions); p += WIDTH)
          sums +=
              (load<Floats>(signs + p) - 1) * (load<Floats>(gaps + p) + load<Floats>(&noise_[p]));
        energies_[c] += total(sums) / 4;
      }
    }
    return energies_;
  }

  void keep(const bool* better) {
    for (int c = 0; c < count_; c++)
      if (better[c]) std::copy_n(&signs_[c * stride_], stride_, &best_[c * stride_]);
  }

  void write(const Table<float>& to, bool best) const {
    for (int c = 0; c < count_; c++) {
      const float* signs = &(best ? best_ : signs_)[c * stride_];
      float* state = to[first_ + c];
      for (const Group& group : problem_.groups)
        if (graph_)
          for (int p = group.begin; p < group.end; p++)
            state[problem_.index[p]] = (1 - signs[p]) / 2;
        else
          for (int k = 0; k < group.size; k++)
            state[group.first_index + k] = (1 - signs[group.begin + k]) / 2;
    }
  }

 protected:
  static constexpr int WINDOW = 64, TILE = 8;
  // Rounding makes the gaps drift. They are added up again after so many cycles, and so is one
  // whose decision hangs on less than this share of its weights.
  static constexpr int MOST_AGE = 64;
  static constexpr float DRIFT = 0x1p-18f;

  // Whole units of one group.
  struct Units {
    int group;
    Span own;
  };

  // Those that take their turn together, and the cache lines that hold their gaps.
  struct Window : Units {
    Span near;
    bool linked = true;              // whether its units may be linked to each other
    uint64_t binary = ~0ull;         // the entries from `near.begin` on that flip by themselves
    std::vector<Span> choices = {};  // its categorical units or codes
  };

  // A sign is 1 where a unit is off and -1 where it is on, so sign × gap is what a flip would gain.
  // A lock is ∞ where it must not move, and -∞ elsewhere.
  struct Chain {
    int number;
    float *gaps, *signs;
    const float* locks;
    int64_t cycle;
    float temperature;
    uint64_t thresholds;
  };

  Chain chain(int c, int64_t cycle, int stage) const {
    return {c,
            &gaps_[c * stride_],
            &signs_[c * stride_],
            &locks_[c * stride_],
            cycle,
            problem_.temperature(first_ + c, stage),
            stream_key(chain_keys_[c], cycle, THRESHOLDS)};
  }

  // The entries of a categorical unit or a code, from the first of them.
  Span unit_at(int p) const {
    const int i = problem_.index[p];
    return {p, p + problem_.unit_end[i] - i};
  }

  void cut(int g) {
    const Group& group = problem_.groups[g];
    auto colour = group.colours.begin();
    for (int begin = group.begin, end; begin < group.end; begin = end) {
      const int line = begin / LINE * LINE;
      Window window{{g, {}}, {}, matrix_ ? matrix_->groups[g].internal : group.colours.empty()};
      end = group.colours.empty() ? std::min(line + WINDOW, group.end) : *colour++;
      if (group.has_choices) {
        window.binary = group.codes ? ~0ull : 0;
        for (end = begin; end == begin || (end < group.end && unit_at(end).end <= line + WINDOW);) {
          const Span unit = unit_at(end);
          unit.end > end + 1 ? window.choices.push_back(unit)
                             : void(window.binary |= 1ull << (end - line));
          end = unit.end;
        }
      }
      window.own = {begin, end}, window.near = {line, round_up(end, LINE)};
      windows_.push_back(window);
      // A code's entry may flip by itself, and again in the code's move.
      if (matrix_)
        log_.resize(std::max<size_t>(log_.size(), size_t(2 * count_) * (end - begin) + 1));
    }
    if (problem_.random_order)
      for (int p = group.begin; p < group.end; p = units_.back().own.end)
        units_.push_back({g, {p, group.codes ? p + 1 : unit_at(p).end}});
  }

  void set_to_biases(int c, float* gaps) const {
    std::fill_n(gaps, stride_, 0);
    for (const Group& group : problem_.groups)
      if (graph_)
        for (int p = group.begin; p < group.end; p++) gaps[p] = problem_.bias(group, first_ + c, p);
      else if (group.biases)
        std::copy_n(group.biases[first_ + c], group.size, gaps + group.begin);
  }

  void refresh() {
    age_ = 0;
    for (int c = 0; c < count_; c++) {
      float *gaps = &gaps_[c * stride_], *signs = &signs_[c * stride_];
      set_to_biases(c, gaps);
      for (int p = 0; graph_ && p < problem_.positions; p++)
        if (signs[p] < 0)
          for (const Edge& edge : graph_->of(p)) gaps[edge.other] += edge.weight;
    }
    for (const Window& window : windows_) {
      if (graph_ || matrix_->groups[window.group].columns.empty()) continue;
      const auto& rows = matrix_->groups[window.group];
      const float* first = matrix_->at(window.group, window.own.begin, rows.first_column);
      for (int c = 0; c < count_; c++) {
        const float* signs = &signs_[c * stride_];
        int end = log_end_;
        for (int p = window.own.begin; p < window.own.end; p += WIDTH) {
          uint32_t on = greater(Floats{}, load<Floats>(signs + p));
          for (on &= (1u << std::min(WIDTH, window.own.end - p)) - 1; on; on &= on - 1)
            log_[end++] = {first + (p + __builtin_ctz(on) - window.own.begin) * rows.stride, 1};
        }
        logged_[c + 1] = log_end_ = end;
      }
      spread(window, {0, 0});
    }
  }

  // Add the window's logged flips to all the gaps outside `skipped`.
  void spread(const Window& window, Span skipped) {
    if (!log_end_) return;
    for (Span span : matrix_->groups[window.group].columns) {
      spread_over<TILE>(window, span.begin, std::min(span.end, skipped.begin));
      spread_over<TILE>(window, std::max(span.begin, skipped.end), span.end);
    }
    log_end_ = 0;
  }

  template <int VECTORS>
  void spread_over(const Window& window, int from, int to) {
    constexpr int SPAN = VECTORS * WIDTH;
    const Matrix::Rows& rows = matrix_->groups[window.group];
    // Long rows lie too far apart for the processor to foresee: each chain asks for one's next
    // tile.
    const bool far = rows.stride > 1000 && log_end_ > WINDOW;
    const int ahead = far ? window.own.end - window.own.begin : 0;
    for (; from + SPAN <= to; from += SPAN)
      for (int c = 0; c < count_; c++) {
        for (int k = c; k < ahead && from + 2 * SPAN <= to; k += count_)
          for (int line = SPAN; line < 2 * SPAN; line += LINE)
            __builtin_prefetch(matrix_->at(window.group, window.own.begin + k, from + line), 0, 2);
        if (logged_[c] < logged_[c + 1])
          add_rows<VECTORS>(&gaps_[c * stride_ + from], &log_[logged_[c]], &log_[logged_[c + 1]],
                            from - rows.first_column);
      }
    if constexpr (VECTORS > 1) spread_over<VECTORS / 2>(window, from, to);
  }

  // Only the gaps in `near` change at once, or all of them in random order.
  void flip(const Chain& chain, int g, Span near, int p) {
    const float sign = chain.signs[p];
    float* gaps = chain.gaps;
    chain.signs[p] = -sign;
    if (graph_) {
      for (const Edge& edge : graph_->of(p)) gaps[edge.other] += sign * edge.weight;
      return;
    }
    const auto& rows = matrix_->groups[g];
    if (rows.columns.empty()) return;
    const float* row = matrix_->at(g, p, rows.first_column);
    auto add = [&, first = rows.first_column](Span span) {
      for (int q = span.begin; q < span.end; q += WIDTH)
        store(gaps + q, load<Floats>(gaps + q) + sign * load<Floats>(row + (q - first)));
    };
    if (problem_.random_order)
      return (void)std::for_each(rows.columns.begin(), rows.columns.end(), add);
    if (rows.internal) add(near);
    log_[log_end_++] = {row, sign};
  }

  // A gap with no drift. Entries in `without` count as off.
  __attribute__((noinline)) double exact_gap(const Chain& chain, int g, int p, Span without = {}) {
    double gap = problem_.bias(problem_.groups[g], first_ + chain.number, p);
    auto on = [&](int q) { return chain.signs[q] < 0 && (q < without.begin || q >= without.end); };
    if (graph_) {
      for (const Edge& edge : graph_->of(p)) gap += on(edge.other) ? edge.weight : 0;
      return gap;
    }
    for (int other : problem_.turns) {
      const Group& group = problem_.groups[other];
      if (!matrix_->has(other, p)) continue;
      // A row is quicker to read than a column, but has no entries for groups that are held.
      const bool in_row = matrix_->has(g, group.begin);
      const float* weights =
          in_row ? matrix_->at(g, p, group.begin) : matrix_->at(other, group.begin, p);
      const int64_t step = in_row ? 1 : matrix_->groups[other].stride;
      for (int k = 0; k < group.size; k++) gap += on(group.begin + k) * weights[k * step];
    }
    return gap;
  }

  const Problem& problem_;
  const Graph* graph_;
  const Matrix* matrix_;
  const float* reach_;
  const int64_t first_;
  const int count_;
  const int64_t stride_;
  Buffer<float> gaps_, signs_, locks_, best_, noise_;
  std::vector<Window> windows_;
  std::vector<Units> units_;  // one by one, for picks in random order
  std::vector<Change> log_;   // chain c made those from logged_[c] up to logged_[c + 1]
  int logged_[MOST_CHAINS + 1] = {}, log_end_ = 0, age_ = 0;
  uint64_t chain_keys_[MOST_CHAINS];
  Chain chains_[MOST_CHAINS];
  double energies_[MOST_CHAINS];
};
