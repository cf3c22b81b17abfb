// Gibbs or Metropolis sweeps on local fields that are kept up to date (see local_fields.h). They
// serve binary and categorical units in either order, and clamped units cost next to nothing.
#pragma once

#include "local_fields.h"

class IncrementalFieldSweep : public LocalFields {
 public:
  using LocalFields::LocalFields;

  void cycle(int64_t number, int stage, bool) {
    if (++cycles_since_sum_ > MAX_CYCLES_BETWEEN_SUMS) recompute_fields();
    for (int c = 0; c < count_; c++) chains_[c] = chain(c, number, stage);
    if (problem_.random_order)
      return problem_.update == METROPOLIS_UPDATE ? sweep_in_random_order<true>()
                                                  : sweep_in_random_order<false>();
    // After the last cycle, nothing reads the fields of the windows that have been swept.
    const bool is_last_cycle =
        number + 1 - problem_.first_cycle == problem_.cycles() && !problem_.records_energies();
    for (const Window& window : windows_) {
      const Group& group = problem_.groups[window.group];
      if (group.turn < 0) break;
      for (int c = 0; c < count_; c++) {
        if (window.binary)
          problem_.update == METROPOLIS_UPDATE ? sweep<true>(chains_[c], window)
                                               : sweep<false>(chains_[c], window);
        if (!window.one_hot_units.empty()) update_one_hot_units(chains_[c], window);
        log_starts_[c + 1] = log_end_;
      }
      apply_logged_flips(window, {is_last_cycle ? 0 : window.lines.begin, window.lines.end});
    }
  }

 private:
  Keys keys(const Chain& chain, Stream stream) const {
    return Keys::of(stream_key(problem_.key(first_ + chain.number), chain.cycle, stream));
  }

  // Whether flipping a binary unit lowers the energy by more than `threshold`.
  bool should_flip(const Chain& chain, int g, int p, float threshold) {
    const float margin = chain.signs[p] * chain.fields[p] - threshold;
    if (__builtin_expect(std::abs(margin) > MAX_RELATIVE_DRIFT * weight_bounds_[p], 1))
      return margin > 0;
    return chain.signs[p] * exact_field(chain, g, p) > threshold;
  }

  // The same in a sequential sweep, with the whole of the unit's random word.
  template <bool METROPOLIS>
  __attribute__((noinline)) bool flips_exactly(const Chain& chain, int g, int p) {
    const auto [even, odd] = Keys::of(chain.thresholds).pair(uint32_t(p - p % 2));
    const float noise = thresholds<METROPOLIS>(p % 2 ? odd : even, splat(chain.temperature))[0];
    return should_flip(chain, g, p, METROPOLIS ? -noise : chain.signs[p] * noise);
  }

  // Call `visit(k)` for the vectors of `width` positions, at most a window, and gather their bits.
  template <class Visit>
  static uint64_t collect_bits(int width, Visit visit) {
    uint64_t mask = 0;
#pragma GCC unroll 16
    for (int k = 0; k < WINDOW; k += WIDTH)
      if (k < width) mask |= uint64_t(visit(k)) << k;
    return mask;
  }

  // Update the window's binary units in order. A vector comparison finds the candidates, which may
  // flip, so the units that stay as they are cost no branch.
  template <bool METROPOLIS>
  void sweep(const Chain& chain, const Window& window) {
    const Keys keys = Keys::of(chain.thresholds);
    const Floats temperature = splat(chain.temperature);
    const int g = window.group;
    for (int from = window.lines.begin; from < window.span.end; from += WINDOW) {
      const int count = std::min(WINDOW, window.span.end - from);
      const int width = round_up(count, CACHE_LINE);
      float *fields = chain.fields + from, *signs = chain.signs + from;
      uint64_t remaining =
          (~0ull >> (WINDOW - count)) & (~0ull << std::max(window.span.begin - from, 0));
      remaining &=
          window.binary & collect_bits(width, [&](int k) { return free_bits(chain, from + k); });
      if (!remaining) continue;
      // A unit flips if its gain, the fall in energy, exceeds its threshold. Two bounds allow for
      // drift and for a rough threshold. Only a gain between them, or a bound of NaN, needs more.
      alignas(64) float lower_bounds[WINDOW], upper_bounds[WINDOW], old_signs[WINDOW];
      alignas(64) uint16_t upper_bits[WINDOW];
      for (int k = 0; k < width; k += 2 * WIDTH)
        store(upper_bits + k, keys.words(2 * iota() + from + k));
      for (int k = 0; k < width; k += WIDTH) {
        const Floats noise =
            rough_thresholds<METROPOLIS>(load_widened<WIDTH>(upper_bits + k), temperature);
        const Floats sign = load<Floats>(signs + k), threshold = METROPOLIS ? -noise : sign * noise;
        const Floats slack = ROUGH_THRESHOLD_ERROR * temperature +
                             MAX_RELATIVE_DRIFT * load<Floats>(weight_bounds_ + from + k);
        store(old_signs + k, sign);
        store(lower_bounds + k, threshold - slack), store(upper_bounds + k, threshold + slack);
      }
      auto flips = [&](int k) {
        return __builtin_expect(old_signs[k] * fields[k] > upper_bounds[k], 1) ||
               flips_exactly<METROPOLIS>(chain, g, from + k);
      };
      auto gain = [&](int k, Floats field) { return load<Floats>(old_signs + k) * field; };
      auto stays = [&](int k, Floats field) {
        return greater_bits(load<Floats>(lower_bounds + k), gain(k, field));
      };
      auto staying = [&](int k) { return stays(k, load<Floats>(fields + k)); };
      uint64_t candidates = remaining & ~collect_bits(width, staying);
      if (graph_ || window.lines.end - window.lines.begin > WINDOW) {
        while (candidates) {
          const int k = __builtin_ctzll(candidates);
          if (flips(k)) flip(chain, g, window.lines, from + k);
          candidates = window.linked ? remaining & ~1ull << k & ~collect_bits(width, staying)
                                     : candidates & (candidates - 1);
        }
        continue;
      }
      // The same loop for one window of a matrix, arranged so that no flip waits for memory.
      const Matrix::Rows& rows = matrix_->groups[g];
      const float* first_row = matrix_->at(g, window.span.begin, rows.first_column);
      const int64_t stride = rows.stride, skipped = window.span.begin - from;
      const int column = from - rows.first_column;
      Flip* log = &log_[log_end_];
      if (!window.linked) {
        const uint64_t certain = collect_bits(width, [&](int k) {
          return greater_bits(gain(k, load<Floats>(fields + k)), load<Floats>(upper_bounds + k));
        });
        for (uint64_t uncertain = candidates & ~certain; uncertain; uncertain &= uncertain - 1)
          if (const int k = __builtin_ctzll(uncertain); !flips(k)) candidates ^= 1ull << k;
        for (; candidates; candidates &= candidates - 1) {
          const int k = __builtin_ctzll(candidates);
          signs[k] = -old_signs[k], *log++ = {first_row + (k - skipped) * stride, old_signs[k]};
        }
      }
      while (candidates) {
        const int k = __builtin_ctzll(candidates);
        const float sign = old_signs[k], *row = first_row + (k - skipped) * stride;
        remaining &= ~1ull << k, candidates &= candidates - 1;
        if (!flips(k)) continue;
        auto add_row_and_test = [&](int j) {
          const Floats field = load<Floats>(fields + j) + sign * load<Floats>(row + column + j);
          store(fields + j, field);
          return stays(j, field);
        };
        candidates = remaining & ~collect_bits(width, add_row_and_test);
        signs[k] = -sign, *log++ = {row, sign};
      }
      log_end_ = log - log_.data();
    }
  }

  // A bit for each free entry of the vector at `p`.
  static uint32_t free_bits(const Chain& chain, int p) {
    return greater_bits(Floats{}, load<Floats>(chain.locks + p));
  }

  void draw_gumbel_noise(const Chain& chain, Span entries, Keys keys) {
    for (int p = entries.begin; p < entries.end; p += WIDTH) {
      if (!free_bits(chain, p)) {
        store(&noise_[p], splat(-INF));
        continue;
      }
      const Floats noise = gumbel(keys.words(iota() + p), splat(chain.temperature));
      store(&noise_[p], load<Floats>(chain.locks + p) < 0 ? noise : -INF);
    }
  }

  void update_one_hot_units(const Chain& chain, const Window& window) {
    draw_gumbel_noise(chain, window.lines, keys(chain, CATEGORIES));
    for (Span unit : window.one_hot_units)
      update_one_hot_unit(chain, window.group, window.lines, unit);
  }

  // Draw which free entry of `unit` is on, as argmax(h + T × Gumbel noise). A code moves only if
  // exactly one of its free entries is on, and that entry's weights are taken out of the others'
  // fields, because it would turn off.
  void update_one_hot_unit(const Chain& chain, int g, Span lines, Span unit) {
    uint32_t any_free = 0;
    int on_count = 0, active = unit.begin;
    for (int p = unit.begin; p < unit.end; p += WIDTH) {
      const uint32_t free_mask = free_bits(chain, p) & ((1u << std::min(WIDTH, unit.end - p)) - 1);
      const uint32_t on_mask = free_mask & greater_bits(Floats{}, load<Floats>(chain.signs + p));
      any_free |= free_mask;
      on_count += __builtin_popcount(on_mask);
      active = on_mask ? p + __builtin_ctz(on_mask) : active;
    }
    const bool is_code = problem_.groups[g].codes;
    if (!any_free || (is_code && on_count != 1)) return;
    const float* active_row = is_code && matrix_ && matrix_->groups[g].internal
                                  ? matrix_->at(g, active, unit.begin)
                                  : nullptr;
    // Drift puts each score within an interval, whose ends are at `side` = ±1. If only one interval
    // reaches the highest lower end, that entry wins. Otherwise exact fields decide.
    auto score = [&](int p, float side) {
      Floats field = load<Floats>(chain.fields + p);
      if (active_row) field -= load<Floats>(active_row + (p - unit.begin));
      field +=
          side * MAX_RELATIVE_DRIFT * (load<Floats>(weight_bounds_ + p) + maximum(field, -field));
      return Ints(iota()) < unit.end - p ? field + load<Floats>(&noise_[p]) : -INF;
    };
    Floats best = splat(-INF);
    for (int p = unit.begin; p < unit.end; p += WIDTH) best = maximum(score(p, -1), best);
    best = max_lane(best);
    int winner = active, contender_count = 0;
    for (int p = unit.begin; p < unit.end; p += WIDTH) {
      const uint32_t contenders =
          ~greater_bits(best, score(p, 1)) & ((1u << std::min(WIDTH, unit.end - p)) - 1);
      contender_count += __builtin_popcount(contenders);
      winner = contenders ? p + __builtin_ctz(contenders) : winner;
    }
    if (contender_count != 1 || (is_code && graph_)) {
      for (int p = unit.begin; !(is_code && graph_) && p < unit.end; p += WIDTH)
        for (uint32_t losers = greater_bits(best, score(p, 1)); losers; losers &= losers - 1)
          if (const int q = p + __builtin_ctz(losers); q < unit.end) noise_[q] = -INF;
      winner = exact_winner(chain, g, unit, {active, active + is_code});
    }
    if (winner < 0 || (on_count == 1 && winner == active)) return;
    if (on_count == 1) flip(chain, g, lines, active);
    for (int p = unit.begin; on_count > 1 && p < unit.end; p++)
      if (chain.locks[p] < 0 && chain.signs[p] < 0 && p != winner) flip(chain, g, lines, p);
    if (chain.signs[winner] > 0) flip(chain, g, lines, winner);
  }

  // The winner by exact fields. Fields are compared by their difference, apart from the noise, so
  // that the faint noise of T = 0 still breaks a tie.
  int exact_winner(const Chain& chain, int g, Span unit, Span counted_as_off) {
    int winner = -1;
    double best = 0;
    for (int p = unit.begin; p < unit.end; p++) {
      if (noise_[p] == -INF) continue;  // It is clamped, or has certainly lost.
      const double field = exact_field(chain, g, p, counted_as_off);
      if (winner < 0 || field - best > double(noise_[winner]) - noise_[p]) winner = p, best = field;
    }
    return winner;
  }

  // One cycle of random picks. The chains advance together, one pick at a time, so that listing
  // those which may flip needs no branch.
  template <bool METROPOLIS>
  void sweep_in_random_order() {
    const int count = units_.size();
    Keys picks[MAX_CHAINS], noises[MAX_CHAINS];
    for (int c = 0; c < count_; c++)
      picks[c] = keys(chains_[c], PICKS), noises[c] = keys(chains_[c], THRESHOLDS);
    for (int from = 0; from < count; from += WIDTH) {
      uint32_t picked[MAX_CHAINS][WIDTH];
      float noise[MAX_CHAINS][WIDTH];
      for (int c = 0; c < count_; c++) {
        const Floats temperature = splat(chains_[c].temperature);
        store(picked[c], picks[c].words(iota() + from));
        store(noise[c], thresholds<METROPOLIS>(noises[c].words(iota() + from), temperature));
        // The picks are uneven by units / 2³² at most, which does not change the equilibrium.
#pragma GCC unroll 1
        for (uint32_t& word : picked[c]) word = uint64_t(word) * uint32_t(count) >> 32;
      }
      for (int k = 0; k < std::min(WIDTH, count - from); k++) {
        auto threshold = [&](int c, int p) {
          return METROPOLIS ? -noise[c][k] : chains_[c].signs[p] * noise[c][k];
        };
        int candidates[MAX_CHAINS], candidate_count = 0;
        for (int c = 0; c < count_; c++) {
          const int p = units_[picked[c][k]].span.begin;
          const float margin = chains_[c].signs[p] * chains_[c].fields[p] - threshold(c, p);
          candidates[candidate_count] = c;
          candidate_count +=
              problem_.has_one_hot_units | !(margin < -MAX_RELATIVE_DRIFT * weight_bounds_[p]);
        }
        for (int number = 0; number < candidate_count; number++) {
          const Chain& chain = chains_[candidates[number]];
          const Units& unit = units_[picked[chain.number][k]];
          const int p = unit.span.begin;
          if (unit.span.end > p + 1) {
            const uint64_t key =
                stream_key(problem_.key(first_ + chain.number), chain.cycle, CATEGORIES);
            draw_gumbel_noise(chain, unit.span, Keys::of(split_mix(key, from + k)));
            update_one_hot_unit(chain, unit.group, {}, unit.span);
          } else if (chain.locks[p] < 0 &&
                     should_flip(chain, unit.group, p, threshold(chain.number, p))) {
            flip(chain, unit.group, {}, p);
          }
        }
      }
    }
  }
};
