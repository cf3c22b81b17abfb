// Sweeps that keep every gap up to date, and pay for a unit's weights only when it flips. They take
// all kinds of unit in both orders, and skip the clamped ones.
//
// Dense groups are swept a window at a time. A flip at once reaches the window's own gaps. It
// reaches the others when all the block's chains have been through, so they share its row in cache.
#pragma once

#include "graph.h"
#include "matrix.h"

class Flips {
 public:
  static constexpr int MOST_CHAINS = 64;

  // One of `graph` and `matrix` is given.
  Flips(const Problem& problem, const Graph* graph, const Matrix* matrix, int64_t first, int count)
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
        const float lock = group.turn < 0 ? INF : -INF;
        auto take = [&](int p, int i) {
          signs[p] = 1 - 2 * state[i], locks[p] = known[i] < 0 ? lock : INF;
        };
        if (graph)
          for (int p = group.begin; p < group.end; p++) take(p, problem.index[p]);
        else
          for (int k = 0; k < group.size; k++) take(group.begin + k, group.first_index + k);
      }
      chain_keys_[c] = problem.key(first + c);
    }
    if (problem.best_states) std::copy_n(signs_.data(), count * stride_, best_.data());
    for (int g : problem.turns) cut(g);
    refresh();
  }

  void cycle(int64_t number, int stage, bool) {
    if (++age_ > MOST_AGE) refresh();
    if (problem_.random_order) {
      for (int c = 0; c < count_; c++) in_random_order(chain(c, number, stage));
      return;
    }
    // After the last cycle, no one reads the gaps of the windows that have had their turn.
    const bool last = number + 1 == problem_.cycles() && !problem_.records();
    for (int c = 0; c < count_; c++) chains_[c] = chain(c, number, stage);
    for (const Window& window : windows_) {
      const Group& group = problem_.groups[window.group];
      if (group.turn < 0) break;
      for (int c = 0; c < count_; c++) {
        if (!group.has_choices || group.codes)
          problem_.metropolis ? sweep<true>(chains_[c], window) : sweep<false>(chains_[c], window);
        if (group.has_choices) choose_in(chains_[c], window);
        logged_[c + 1] = log_end_;
      }
      spread(window, {last ? 0 : window.near.begin, window.near.end});
    }
  }

  const double* energies(bool afresh) {
    if (afresh) refresh();
    for (int c = 0; c < count_; c++) {
      const float *gaps = &gaps_[c * stride_], *signs = &signs_[c * stride_];
      double sums[LINE] = {};
      set_to_biases(c, noise_.data());
      for (int p = 0; p < problem_.positions; p += LINE)
#pragma GCC unroll 1
        for (int k = 0; k < LINE; k++)
          sums[k] += double(signs[p + k] - 1) * (double(gaps[p + k]) + noise_[p + k]);
      energies_[c] = std::accumulate(sums, sums + LINE, 0.) / 4;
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
          for (int p = group.begin; p < group.end; p++) state[problem_.index[p]] = signs[p] < 0;
        else
          for (int k = 0; k < group.size; k++)
            state[group.first_index + k] = signs[group.begin + k] < 0;
    }
  }

 private:
  static constexpr int WINDOW = 64, TILE = 8;
  // Rounding makes the gaps drift. They are added up again after so many cycles, and so is one
  // whose decision hangs on less than this share of its weights.
  static constexpr int MOST_AGE = 64;
  static constexpr float DRIFT = 0x1p-18f;

  // Whole units of one group, and the cache lines that hold their gaps.
  struct Window {
    int group;
    Span own, near;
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

  Keys keys(const Chain& chain, Stream stream) const {
    return Keys::of(stream_key(chain_keys_[chain.number], chain.cycle, stream));
  }

  // The entries of a categorical unit or a code, from the first of them.
  Span unit_at(int p) const {
    const int i = problem_.index[p];
    return {p, p + problem_.unit_end[i] - i};
  }

  void cut(int g) {
    const Group& group = problem_.groups[g];
    for (int begin = group.begin, end; begin < group.end; begin = end) {
      end = std::min(begin + WINDOW, group.end);
      if (group.has_choices)
        for (end = unit_at(begin).end; end < group.end && unit_at(end).end <= begin + WINDOW;)
          end = unit_at(end).end;
      windows_.push_back({g, {begin, end}, {begin / LINE * LINE, round_up(end, LINE)}});
      // A code's entry may flip by itself, and again in the code's move.
      log_.resize(std::max<size_t>(log_.size(), size_t(2 * count_) * (end - begin) + 1));
    }
    if (problem_.random_order)
      for (int p = group.begin; p < group.end; p = group.codes ? p + 1 : unit_at(p).end)
        units_.push_back({g, {p, group.codes ? p + 1 : unit_at(p).end}, {}});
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
    const auto& rows = matrix_->groups[window.group];
    for (Span span : rows.columns) {
      spread_over<TILE>(rows.first_column, span.begin, std::min(span.end, skipped.begin));
      spread_over<TILE>(rows.first_column, std::max(span.begin, skipped.end), span.end);
    }
    log_end_ = 0;
  }

  template <int VECTORS>
  void spread_over(int first_column, int from, int to) {
    for (; from + VECTORS * WIDTH <= to; from += VECTORS * WIDTH)
      for (int c = 0; c < count_; c++)
        if (logged_[c] < logged_[c + 1])
          add_rows<VECTORS>(&gaps_[c * stride_ + from], &log_[logged_[c]], &log_[logged_[c + 1]],
                            from - first_column);
    if constexpr (VECTORS > 1) spread_over<VECTORS / 2>(first_column, from, to);
  }

  void flip(const Chain& chain, const Window& window, int p) {
    const float sign = chain.signs[p];
    float* gaps = chain.gaps;
    chain.signs[p] = -sign;
    if (graph_) {
      for (const Edge& edge : graph_->of(p)) gaps[edge.other] += sign * edge.weight;
      return;
    }
    const auto& rows = matrix_->groups[window.group];
    if (rows.columns.empty()) return;
    const float* row = matrix_->at(window.group, p, rows.first_column);
    auto add = [&, first = rows.first_column](Span span) {
      for (int q = span.begin; q < span.end; q += WIDTH)
        store(gaps + q, load<Floats>(gaps + q) + sign * load<Floats>(row + (q - first)));
    };
    if (problem_.random_order)
      return (void)std::for_each(rows.columns.begin(), rows.columns.end(), add);
    if (rows.internal) add(window.near);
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

  // Flip a binary unit if that gains more than `limit`.
  void update(const Chain& chain, const Window& window, int p, float limit) {
    const float lead = chain.signs[p] * chain.gaps[p] - limit, doubt = DRIFT * reach_[p];
    if (lead < -doubt) return;
    if (lead > doubt || chain.signs[p] * exact_gap(chain, window.group, p) > limit)
      flip(chain, window, p);
  }

  template <bool METROPOLIS>
  void sweep(const Chain& chain, const Window& window) {
    const Keys keys = Keys::of(chain.thresholds);
    const Floats temperature = splat(chain.temperature);
    for (int from = window.near.begin; from < window.own.end; from += WINDOW) {
      const int count = std::min(WINDOW, window.own.end - from);
      alignas(64) float limits[WINDOW], bars[WINDOW];
      for (int k = 0; k < count; k += 2 * WIDTH) {
        const auto [even, odd] = keys.pair(2 * iota() + from + k);
        const Words words[] = {zip<0>(even, odd), zip<WIDTH / 2>(even, odd)};
        for (int half = 0, j = k; half < 2 && j < count; half++, j += WIDTH) {
          const Floats signs = load<Floats>(chain.signs + from + j);
          const Floats locks = load<Floats>(chain.locks + from + j);
          const Floats noise = thresholds<METROPOLIS>(words[half], temperature);
          Floats limit = METROPOLIS ? -noise : signs * noise;
          limit = limit > locks ? limit : locks;
          store(limits + j, limit),
              store(bars + j, limit - DRIFT * load<Floats>(reach_ + from + j));
        }
      }
      // Look a vector ahead for the next unit that may flip.
      for (int k = 0; k < count; k += WIDTH) {
        const int p = from + k;
        const Floats signs = load<Floats>(chain.signs + p), bar = load<Floats>(bars + k);
        uint32_t ahead = (1u << std::min(WIDTH, count - k)) - 1;
        ahead &= ~0u << std::clamp(window.own.begin - p, 0, WIDTH);
        while (uint32_t due = ahead & ~greater(bar, signs * load<Floats>(chain.gaps + p))) {
          const int lane = __builtin_ctz(due);
          ahead &= ~1u << lane;
          update(chain, window, p + lane, limits[k + lane]);
        }
      }
    }
  }

  float limit(const Chain& chain, int p, Words word) const {
    const Floats temperature = splat(chain.temperature);
    return problem_.metropolis ? -thresholds<true>(word, temperature)[0]
                               : chain.signs[p] * thresholds<false>(word, temperature)[0];
  }

  void choose_in(const Chain& chain, const Window& window) {
    const Keys choices = keys(chain, CHOICES);
    const bool codes = problem_.groups[window.group].codes;
    for (int p = window.own.begin; p < window.own.end;) {
      const Span unit = unit_at(p);
      if (unit.end > p + 1)
        choose(chain, window, unit, choices, p);
      else if (!codes && chain.locks[p] < 0)
        update(chain, window, p, limit(chain, p, choices.words(uint32_t(p))));
      p = unit.end;
    }
  }

  // Draw the one entry of `unit` that is on, among the free ones. A code moves only if exactly one
  // of those is on, and that one's pull on its rivals ends when it gives way.
  void choose(const Chain& chain, const Window& window, Span unit, Keys keys, uint32_t counter) {
    int free = 0, on = 0, active = unit.begin;
    for (int p = unit.begin; p < unit.end; p += WIDTH) {
      const uint32_t inside = (1u << std::min(WIDTH, unit.end - p)) - 1;
      const uint32_t loose = inside & greater(Floats{}, load<Floats>(chain.locks + p));
      const uint32_t lit = loose & greater(Floats{}, load<Floats>(chain.signs + p));
      free += __builtin_popcount(loose), on += __builtin_popcount(lit);
      if (lit) active = p + __builtin_ctz(lit);
    }
    const bool code = problem_.groups[window.group].codes;
    if (!free || (code && on != 1)) return;
    float* noise = noise_.data();
    for (int p = unit.begin; p < unit.end; p += WIDTH) {
      const Words words = keys.words(iota() + (counter + p - unit.begin));
      const Floats locks = load<Floats>(chain.locks + p);
      store(noise + p, locks < 0 ? gumbel(words, splat(chain.temperature)) : -INF);
    }
    const bool pulls = code && (graph_ || matrix_->groups[window.group].internal);
    const float* pull = pulls && matrix_ ? matrix_->at(window.group, active, unit.begin) : nullptr;
    int winner = active;
    float best = -INF, second = -INF, reach = 0;
    for (int p = unit.begin; p < unit.end; p++) {
      const float score = chain.gaps[p] + noise[p] - (pull ? pull[p - unit.begin] : 0);
      second = std::max(second, std::min(best, score)), reach = std::max(reach, reach_[p]);
      winner = score > best ? p : winner, best = std::max(best, score);
    }
    if ((pulls && graph_) || !(best - second > 2 * DRIFT * (reach + std::abs(best))))
      winner = exact_winner(chain, window.group, unit, {active, active + code});
    if (on == 1 && winner == active) return;
    if (on == 1) flip(chain, window, active);
    for (int p = unit.begin; on > 1 && p < unit.end; p++)
      if (chain.locks[p] < 0 && chain.signs[p] < 0 && p != winner) flip(chain, window, p);
    if (chain.signs[winner] > 0) flip(chain, window, winner);
  }

  // Gaps are subtracted before the noise is, so that the faint noise of T = 0 still breaks a tie.
  int exact_winner(const Chain& chain, int g, Span unit, Span without) {
    int winner = -1;
    double best = 0;
    for (int p = unit.begin; p < unit.end; p++) {
      if (chain.locks[p] > 0) continue;
      const double gap = exact_gap(chain, g, p, without);
      if (winner < 0 || gap - best > double(noise_[winner]) - noise_[p]) winner = p, best = gap;
    }
    return winner;
  }

  void in_random_order(const Chain& chain) {
    const Keys picks = keys(chain, PICKS), noises = Keys::of(chain.thresholds);
    const uint64_t choices = stream_key(chain_keys_[chain.number], chain.cycle, CHOICES);
    const Floats temperature = splat(chain.temperature);
    const int count = units_.size();
    for (int from = 0; from < count; from += WIDTH) {
      // Picks that are uneven, by units / 2³² at most, leave the equilibrium as it is.
      const Words picked = picks.words(iota() + from), words = noises.words(iota() + from);
      const Floats noise = problem_.metropolis ? -thresholds<true>(words, temperature)
                                               : thresholds<false>(words, temperature);
      for (int k = 0; k < std::min(WIDTH, count - from); k++) {
        const Window& unit = units_[uint64_t(picked[k]) * count >> 32];
        const int p = unit.own.begin;
        if (unit.own.end > p + 1)
          choose(chain, unit, unit.own, Keys::of(split_mix(choices, from + k)), 0);
        else if (chain.locks[p] < 0)
          update(chain, unit, p, problem_.metropolis ? noise[k] : chain.signs[p] * noise[k]);
      }
    }
  }

  const Problem& problem_;
  const Graph* graph_;
  const Matrix* matrix_;
  const float* reach_;
  const int64_t first_;
  const int count_;
  const int64_t stride_;
  Buffer<float> gaps_, signs_, locks_, best_, noise_;
  std::vector<Window> windows_, units_;
  std::vector<Change> log_;  // chain c made those from logged_[c] up to logged_[c + 1]
  int logged_[MOST_CHAINS + 1] = {}, log_end_ = 0, age_ = 0;
  uint64_t chain_keys_[MOST_CHAINS];
  Chain chains_[MOST_CHAINS];
  double energies_[MOST_CHAINS];
};
