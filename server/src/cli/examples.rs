//! The examples at the end of each `--help`.

use clap::Command;

const FIRST_STEPS: &[&str] = &["demo", "serve", "wrap --name worker -- python3 agent.py", "approvals"];
const EXAMPLES: &[&str] = &[
    "serve --listen 0.0.0.0:7420 --config /etc/watchbill/watchbill.toml",
    "serve --database postgres://watchbill@db.internal/watchbill",
    "wait --timeout 1m",
    "demo",
    "wrap --name billing-1 -- python3 agent.py",
    "policy check policies/",
    "policy test policies/",
    "policy eval large-refund.yaml --context context.json --json",
    "policy backtest large-refund.yaml --events events.jsonl",
    "policy backtest policies/ --from 7d --matches all",
    "policy backtest confirm-before-paying.yaml --conversations logs.jsonl.gz",
    "policy rename large-refund refund-over-500",
    "conversations import logs.jsonl.gz",
    "conversations export --outcome failed > failures.jsonl",
    "conversations list --label customer=acme --verdict deny",
    "conversations show ticket-7",
    "conversations mark ticket-7 failed",
    "risk score --train last-month.jsonl today.jsonl",
    "apply -f fleet.yaml --dry-run",
    "apply -f policies/ -f production.yaml",
    "export > fleet.yaml",
    "agents --supervisor shop",
    "agents retire billing-1",
    "supervisors rename shop store",
    "tokens create billing --agent billing --supervisor shop",
    "tokens create ci --role admin --expires 90d",
    "tokens rotate billing --overlap 2h",
    "users create on-call --role operator --group finance",
    "users offboard contractor --hand-over-to admin",
    "calls --agent billing --tool refund --from 7d",
    "calls --verdict deny --from 2026-02-01 --to 2026-03-01 --csv > denied.csv",
    "costs --by label:customer --from 2026-02-01 --to 2026-03-01",
    "costs --by agent,model,day --csv > costs.csv",
    "budgets --supervisor shop",
    "run --supervisor support 'Where is order 1234?'",
    "intake 'Export the ledger, then check its totals'",
    "roadmap",
    "cycle",
    "approvals",
    "approvals approve ID --set amount=450",
    "approvals approve ID --allow-similar --for 30m --any-value order --at-most amount",
    "approvals end-allowance ID",
    "approvals reject ID --reason 'Ask for a receipt.'",
    "halt --all --tool refund --reason 'Prices are wrong.'",
    "halt --lift ID",
    "claude-code",
    "audit export --from 30d > audit.csv",
    "audit verify",
    "backup /backups/monday.db",
    "migrate --database sqlite://watchbill.db --to postgres://watchbill@db.internal/watchbill",
    "completions bash > ~/.local/share/bash-completion/completions/watchbill",
    "completions zsh > ~/.zfunc/_watchbill",
    "completions fish > ~/.config/fish/completions/watchbill.fish",
    "config > watchbill.toml",
    "schema > schema.graphql",
];

pub fn add_to_help(root: Command) -> Command {
    append_examples(root, FIRST_STEPS).mut_subcommands(|command| add_to_subcommand(command, ""))
}

fn add_to_subcommand(command: Command, above: &str) -> Command {
    let path = format!("{above}{} ", command.get_name());
    let own: Vec<_> =
        EXAMPLES.iter().copied().filter(|example| format!("{example} ").starts_with(&path)).collect();
    append_examples(command, &own).mut_subcommands(|below| add_to_subcommand(below, &path))
}

fn append_examples(command: Command, examples: &[&str]) -> Command {
    if examples.is_empty() {
        return command;
    }
    let before = command.get_after_help().map(|text| format!("{text}\n\n")).unwrap_or_default();
    let lines: String = examples.iter().map(|example| format!("\n  watchbill {example}")).collect();
    command.after_help(format!("{before}Examples:{lines}"))
}
