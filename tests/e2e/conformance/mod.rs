//! Tests that are written once, and run on the file store and on Kubernetes.

pub(crate) use crate::flows::{example, messages, resources};
pub(crate) use crate::verbs::{pipeline, spender, true_conditions};

pub(crate) mod budgets;
pub(crate) mod changes;
pub(crate) mod data;
pub(crate) mod dynamic;
pub(crate) mod edits;
pub(crate) mod findings;
pub(crate) mod flows;
pub(crate) mod inputs;
pub(crate) mod optimizer;
pub(crate) mod posting;
pub(crate) mod remote;
pub(crate) mod runs;
pub(crate) mod structured;
pub(crate) mod triggers;
pub(crate) mod verbs;
pub(crate) mod workspaces;

/// Makes a test of each function of the suite, on the lab that the named constructor gives.
macro_rules! suite {
    (lab: $lab:ident, ignored: $ignored:tt) => {
        crate::conformance::suite! { $lab, $ignored,
            budgets:
                spend_shows_live_and_stops_at_the_cap_and_a_raised_cap_continues
                a_lost_attempt_keeps_its_spend_and_its_call_in_flight_is_charged
                a_key_reaches_only_the_provider_and_a_token_dies_with_its_attempt
                a_nodes_cap_stops_only_that_node
                time_is_capped_for_a_run_and_for_a_node
                a_subscription_is_named_and_refused_under_a_cap_unless_accepted;
            changes:
                a_fan_out_takes_the_files_changed_since_the_last_completed_run
                a_pull_request_is_compared_with_where_it_left_its_base
                a_scope_is_limited_to_what_changed_and_costs_nothing_when_nothing_has;
            inputs:
                applied_inputs_stay_and_those_of_a_rerun_hold_for_one_run
                a_lead_reads_the_flows_inputs_and_gives_a_workflow_its_own;
            data:
                each_case_gives_its_result_as_a_resource
                megabytes_of_script_and_of_output_pass_between_nodes
                an_output_too_large_for_a_prompt_reports_its_size_and_the_limit
                upstream_text_arrives_verbatim_and_is_never_evaluated;
            dynamic:
                the_examples_list_tolerate_call_ask_and_steer
                a_fan_out_takes_the_open_findings_of_another_run_once_it_has_ended
                a_gate_in_a_dispatched_workflow_waits_for_a_person;
            edits:
                edits_stay_private_pass_to_later_nodes_and_come_out_as_one_patch
                only_fixes_that_end_their_proof_and_pass_the_tests_are_in_the_patch
                notes_outlast_a_worker_reach_running_nodes_and_are_named_only_to_agents;
            messages:
                each_message_of_the_operator_arrives_once_or_the_command_says_why;
            example:
                the_scripted_ledger_review_meets_its_goals_and_reports_its_findings
                a_config_map_becomes_the_files_of_a_fresh_workspace;
            resources:
                a_flow_waits_for_its_workflow_and_shows_each_start_of_it_as_a_pipeline;
            findings:
                findings_are_told_apart_across_runs_and_a_dismissal_lasts
                a_node_that_has_not_reviewed_a_file_loses_no_finding_and_passes_no_gate;
            flows:
                the_cap_holds_in_the_middle_of_a_round_for_all_descendants
                a_workflow_runs_as_a_child_pipeline_inside_the_flows_budget;
            optimizer:
                the_optimizer_example_keeps_its_best_round_and_prints_that_pipeline;
            posting:
                a_pull_request_gets_a_status_each_finding_once_and_one_summary
                a_notice_is_signed_and_tried_again_and_editing_it_starts_nothing
                each_run_of_a_webhook_closes_its_own_status_however_it_ends
                a_deleted_run_leaves_no_commit_pending;
            remote:
                a_secret_reaches_a_host_that_gets_files_skills_and_a_metered_model;
            runs:
                only_an_edit_or_a_rerun_starts_another_run
                edits_during_a_run_queue_one_run_behind_it
                suspend_holds_launches
                a_failed_run_says_which_node_failed_and_why_and_retry_continues_it
                stop_allows_a_last_word_and_stop_now_does_not
                a_lost_attempt_is_told_from_a_failed_program_and_spend_is_kept
                cancelling_the_holder_of_a_slot_admits_the_next_node
                a_long_chain_advances_without_waiting_for_a_timer;
            structured:
                json_is_checked_corrected_and_read_and_then_served_from_the_cache;
            triggers:
                pull_requests_run_side_by_side_and_each_replaces_its_own_run
                a_raised_cap_continues_the_last_run_of_a_pull_request_and_no_earlier_one
                each_repository_has_its_history_and_a_tick_skips_what_has_not_changed
                a_push_runs_only_if_it_touches_the_paths
                a_polled_ref_runs_when_it_moves_and_not_when_it_is_first_seen
                a_bad_trigger_is_refused_at_apply;
            verbs:
                logs_and_watches_arrive_while_the_run_is_at_work
                units_appear_when_ready_and_deleting_one_cancels_it
                a_unit_applied_by_hand_is_a_run_of_one_node
                namespaces_keep_objects_apart
                apply_names_the_field_of_each_refusal
                a_run_waits_for_a_missing_secret_and_never_shows_it
                the_longest_names_give_valid_and_distinct_units;
            workspaces:
                an_empty_workspace_is_shared_by_nodes_and_fresh_for_each_run
                a_checkout_takes_a_branch_a_tag_or_a_commit_and_hides_its_password
                a_run_keeps_its_commit_when_the_branch_moves_and_its_worker_is_replaced
                a_checkout_that_fails_shows_its_cause;
        }
    };
    ($lab:ident, $ignored:tt, $($module:ident: $($test:ident)+;)+) => {
        $($(
            #[test]
            #[cfg_attr($ignored, ignore = "needs hack/cluster")]
            fn $test() {
                crate::conformance::$module::$test(&crate::support::Lab::$lab());
            }
        )+)+
    };
}
pub(crate) use suite;

suite!(lab: new, ignored: false);
