// The local fields h_p = b_p + Σ_q w_pq s_q of a block of chains, kept up to date as units flip. An
// update then costs a row of weights only if it changes the unit.
//
// A dense group is cut into windows of positions. A flip changes the fields in its window at once,
// and is logged. The other fields change when all the block's chains have swept the window, so that
// the chains share its rows in cache.
#pragma once

#include "graph.h"
#include "matrix.h"

class LocalFields {
 public:
  static constexpr int MAX_CHAINS = 64;

  // Exactly one of `graph` and `matrix` is not null.
  LocalFields(const Problem& problem, const Graph* graph, const Matrix* matrix, int64_t first,
              int count)
      : problem_(problem),
        graph_(graph),
        matrix_(matrix),
        weight_bounds_(graph ? graph->weight_bounds.data() : matrix->weight_bounds.data()),
        first_(first),
        count_(count),
        // An odd number of cache lines for each chain spreads them over all the sets of the cache.
        stride_((problem.positions + WINDOW) | CACHE_LINE),
        fields_(count * stride_),
        signs_(count * stride_),
        locks_(count * stride_),
        best_(problem.best_states ? count * stride_ : 0),
        noise_(stride_) {
    for (int c = 0; c < count; c++) {
      const float* state = problem.states[first + c];
      const int8_t* clamp_row = problem.clamp[first + c];
      float *signs = &signs_[c * stride_], *locks = &locks_[c * stride_];
      std::fill_n(signs, stride_, 1), std::fill_n(locks, stride_, INF);
      for (const Group& group : problem.groups) {
        const int begin = group.begin, size = group.size, shift = group.first_index - begin;
        const int32_t sign_bit_if_moving = group.turn < 0 ? 0 : INT32_MIN;
        auto read_state = [=](auto index) {
          for (int p = begin; p < begin + size; p++) signs[p] = 1 - 2 * state[index(p)];
          // A free unit's clamp of -1 sets the sign bit of ∞.
          for (int p = begin; p < begin + size; p++)
            store(locks + p, BITS_OF_INFINITY | (clamp_row[index(p)] & sign_bit_if_moving));
        };
        if (graph)
          read_state([&](int p) { return problem.index[p]; });
        else
          read_state([=](int p) { return p + shift; });
      }
    }
    if (problem.best_states) std::copy_n(signs_.data(), count * stride_, best_.data());
    for (int g : problem.group_order) cut_into_windows(g);
    recompute_fields();
  }

  // E = -Σ s (h + b) / 2, where s = (1 - sign) / 2.
  const double* energies(bool recompute) {
    if (recompute) recompute_fields();
    for (int c = 0; c < count_; c++) {
      const float *fields = &fields_[c * stride_], *signs = &signs_[c * stride_];
      set_to_biases(c, noise_.data());
      energies_[c] = 0;
      for (int from = 0; from < problem_.positions; from += 4 * WINDOW) {
        Floats sums{};
        for (int p = from; p < std::min(from + 4 * WINDOW, problem_.positions); p += WIDTH)
          sums +=
              (load<Floats>(signs + p) - 1) * (load<Floats>(fields + p) + load<Floats>(&noise_[p]));
        energies_[c] += sum_lanes(sums) / 4;
      }
    }
    return energies_;
  }

  void save_best(const bool* improved) {
    for (int c = 0; c < count_; c++)
      if (improved[c]) std::copy_n(&signs_[c * stride_], stride_, &best_[c * stride_]);
  }

  void write(const Table<float>& to, bool best) const {
    for (int c = 0; c < count_; c++) {
      const float* signs = &(best ? best_ : signs_)[c * stride_];
      float* state = to[problem_.place[first_ + c]];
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
  static constexpr int WINDOW = 64;  // A word then has a bit for each position of a window.
  static constexpr int TILE =
      8;  // The vectors of fields that stay in registers while rows are added.
  static constexpr int MAX_PREFETCHED_STRIDE = 1000;  // In floats: about a page of memory.
  static constexpr int32_t BITS_OF_INFINITY = 0x7F800000;
  // Rounding makes the fields drift, so they are summed from scratch this often. A decision whose
  // margin is below MAX_RELATIVE_DRIFT × Σ_q |w_pq| is made again with an exact field.
  static constexpr int MAX_CYCLES_BETWEEN_SUMS = 64;
  static constexpr float MAX_RELATIVE_DRIFT = 0x1p-18f;

  // A range of positions that holds whole units of one group.
  struct Units {
    int group;
    Span span;
  };

  // Units that are swept together. `lines` is their span, widened to whole cache lines.
  struct Window : Units {
    Span lines;
    bool linked = true;       // Whether its units may be linked to each other.
    uint64_t binary = ~0ull;  // A bit for each entry from `lines.begin` on that can flip alone.
    std::vector<Span> one_hot_units = {};  // Its categorical units or codes.
  };

  // One chain in one cycle. A sign is 1 where a unit is off and -1 where it is on, so a flip lowers
  // the energy by sign × field. A lock is ∞ where a unit must not move, and -∞ elsewhere.
  struct Chain {
    int number;
    float *fields, *signs;
    const float* locks;
    int64_t cycle;
    float temperature;
    uint64_t thresholds;
  };

  Chain chain(int c, int64_t cycle, int stage) const {
    return {c,
            &fields_[c * stride_],
            &signs_[c * stride_],
            &locks_[c * stride_],
            cycle,
            problem_.temperature(first_ + c, stage),
            stream_key(problem_.key(first_ + c), cycle, THRESHOLDS)};
  }

  // The span of the categorical unit or code whose first entry is at `p`.
  Span unit_at(int p) const {
    const int i = problem_.index[p];
    return {p, p + problem_.unit_end[i] - i};
  }

  void cut_into_windows(int g) {
    const Group& group = problem_.groups[g];
    auto colour = group.colours.begin();
    for (int begin = group.begin, end; begin < group.end; begin = end) {
      const int line = begin / CACHE_LINE * CACHE_LINE;
      Window window{{g, {}}, {}, matrix_ ? matrix_->groups[g].internal : group.colours.empty()};
      end = group.colours.empty() ? std::min(line + WINDOW, group.end) : *colour++;
      if (group.has_one_hot_units) {
        window.binary = group.codes ? ~0ull : 0;
        for (end = begin; end == begin || (end < group.end && unit_at(end).end <= line + WINDOW);) {
          const Span unit = unit_at(end);
          if (unit.end > end + 1)
            window.one_hot_units.push_back(unit);
          else
            window.binary |= 1ull << (end - line);
          end = unit.end;
        }
      }
      window.span = {begin, end}, window.lines = {line, round_up(end, CACHE_LINE)};
      windows_.push_back(window);
      // A code's entry may flip by itself, and again in the code's move.
      if (matrix_)
        log_.resize(std::max<size_t>(log_.size(), size_t(2 * count_) * (end - begin) + 1));
    }
    if (problem_.random_order)
      for (int p = group.begin; p < group.end; p = units_.back().span.end)
        units_.push_back({g, {p, group.codes ? p + 1 : unit_at(p).end}});
  }

  void set_to_biases(int c, float* fields) const {
    std::fill_n(fields, stride_, 0);
    for (const Group& group : problem_.groups)
      if (graph_)
        for (int p = group.begin; p < group.end; p++)
          fields[p] = problem_.bias(group, first_ + c, p);
      else if (group.biases)
        std::copy_n(group.biases[first_ + c], group.size, fields + group.begin);
  }

  void recompute_fields() {
    cycles_since_sum_ = 0;
    for (int c = 0; c < count_; c++) {
      float *fields = &fields_[c * stride_], *signs = &signs_[c * stride_];
      set_to_biases(c, fields);
      for (int p = 0; graph_ && p < problem_.positions; p++)
        if (signs[p] < 0)
          for (const Edge& edge : graph_->of(p)) fields[edge.other] += edge.weight;
    }
    for (const Window& window : windows_) {
      if (graph_ || matrix_->groups[window.group].columns.empty()) continue;
      const auto& rows = matrix_->groups[window.group];
      const float* first = matrix_->at(window.group, window.span.begin, rows.first_column);
      for (int c = 0; c < count_; c++) {
        const float* signs = &signs_[c * stride_];
        int end = log_end_;
        for (int p = window.span.begin; p < window.span.end; p += WIDTH) {
          uint32_t on = greater_bits(Floats{}, load<Floats>(signs + p));
          for (on &= (1u << std::min(WIDTH, window.span.end - p)) - 1; on; on &= on - 1)
            log_[end++] = {first + (p + __builtin_ctz(on) - window.span.begin) * rows.stride, 1};
        }
        log_starts_[c + 1] = log_end_ = end;
      }
      apply_logged_flips(window, {0, 0});
    }
  }

  // Add the window's logged flips to all the fields outside `skipped`, and clear the log.
  void apply_logged_flips(const Window& window, Span skipped) {
    if (!log_end_) return;
    for (Span span : matrix_->groups[window.group].columns) {
      apply_logged_flips_to<TILE>(window, span.begin, std::min(span.end, skipped.begin));
      apply_logged_flips_to<TILE>(window, std::max(span.begin, skipped.end), span.end);
    }
    log_end_ = 0;
  }

  template <int VECTORS>
  void apply_logged_flips_to(const Window& window, int from, int to) {
    constexpr int SPAN = VECTORS * WIDTH;
    const Matrix::Rows& rows = matrix_->groups[window.group];
    // Long rows lie too far apart for the hardware to prefetch, so the chains share out the
    // prefetching of every row's next tile.
    const bool should_prefetch = rows.stride > MAX_PREFETCHED_STRIDE && log_end_ > WINDOW;
    const int prefetched_rows = should_prefetch ? window.span.end - window.span.begin : 0;
    for (; from + SPAN <= to; from += SPAN)
      for (int c = 0; c < count_; c++) {
        for (int k = c; k < prefetched_rows && from + 2 * SPAN <= to; k += count_)
          for (int line = SPAN; line < 2 * SPAN; line += CACHE_LINE)
            __builtin_prefetch(matrix_->at(window.group, window.span.begin + k, from + line), 0, 2);
        if (log_starts_[c] < log_starts_[c + 1])
          add_rows<VECTORS>(&fields_[c * stride_ + from], &log_[log_starts_[c]],
                            &log_[log_starts_[c + 1]], from - rows.first_column);
      }
    if constexpr (VECTORS > 1) apply_logged_flips_to<VECTORS / 2>(window, from, to);
  }

  // Flip entry `p` of group `g`. In a sequential sweep of a matrix, only the fields in `lines`
  // change at once, and the flip is logged for the rest. Otherwise all of them change.
  void flip(const Chain& chain, int g, Span lines, int p) {
    const float sign = chain.signs[p];
    float* fields = chain.fields;
    chain.signs[p] = -sign;
    if (graph_) {
      const auto [first, last] = graph_->of(p);
#pragma GCC unroll 4
      for (const Edge* edge = first; edge < last; edge++)
        fields[edge->other] += sign * edge->weight;
      return;
    }
    const auto& rows = matrix_->groups[g];
    if (rows.columns.empty()) return;
    const float* row = matrix_->at(g, p, rows.first_column);
    auto add = [&, first = rows.first_column](Span span) {
      for (int q = span.begin; q < span.end; q += WIDTH)
        store(fields + q, load<Floats>(fields + q) + sign * load<Floats>(row + (q - first)));
    };
    if (problem_.random_order)
      return (void)std::for_each(rows.columns.begin(), rows.columns.end(), add);
    if (rows.internal) add(lines);
    log_[log_end_++] = {row, sign};
  }

  // The local field of `p`, summed from scratch in double precision.
  __attribute__((noinline)) double exact_field(const Chain& chain, int g, int p,
                                               Span counted_as_off = {}) {
    double field = problem_.bias(problem_.groups[g], first_ + chain.number, p);
    auto on = [&](int q) {
      return chain.signs[q] < 0 && (q < counted_as_off.begin || q >= counted_as_off.end);
    };
    if (graph_) {
      for (const Edge& edge : graph_->of(p)) field += on(edge.other) ? edge.weight : 0;
      return field;
    }
    for (int other : problem_.group_order) {
      const Group& group = problem_.groups[other];
      if (!matrix_->has_column(other, p)) continue;
      // A row is quicker to read than a column, but has no entries for groups that are held.
      const bool in_row = matrix_->has_column(g, group.begin);
      const float* weights =
          in_row ? matrix_->at(g, p, group.begin) : matrix_->at(other, group.begin, p);
      const int64_t step = in_row ? 1 : matrix_->groups[other].stride;
      for (int k = 0; k < group.size; k++) field += on(group.begin + k) * weights[k * step];
    }
    return field;
  }

  const Problem& problem_;
  const Graph* graph_;
  const Matrix* matrix_;
  const float* weight_bounds_;
  const int64_t first_;
  const int count_;
  const int64_t stride_;
  Buffer<float> fields_, signs_, locks_, best_, noise_;
  std::vector<Window> windows_;
  std::vector<Units> units_;  // Single units, to pick from in random order.
  std::vector<Flip> log_;  // Chain c made the flips from log_starts_[c] up to log_starts_[c + 1].
  int log_starts_[MAX_CHAINS + 1] = {}, log_end_ = 0, cycles_since_sum_ = 0;
  Chain chains_[MAX_CHAINS];
  double energies_[MAX_CHAINS];
};
