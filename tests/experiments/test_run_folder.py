from bmjax.experiments.run_folder import MetricsLog, read_metrics


def test_only_a_final_line_replaces_the_one_of_its_step(tmp_path):
    log = MetricsLog(tmp_path, -1)
    for line in ({"step": 0}, {"step": 5}, {"step": 5, "kl": 2}):
        log.append(line)
    assert read_metrics(tmp_path) == [{"step": 0}, {"step": 5}]
    log.append({"step": 5, "kl": 1}, final=True)
    assert read_metrics(tmp_path) == [{"step": 0}, {"step": 5, "kl": 1}]
