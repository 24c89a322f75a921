# shellcheck shell=bash
# Runs once beside the lab's Slurm. slurm_jobs.rs judges what it keeps.
chmod 755 "$OUT" && mkdir -m 777 work && cd work || exit
fault='NCCL WARN Call to ibv_reg_mr failed with error Cannot allocate memory'
# submit NAME ARGUMENT...
submit() { "${as[@]}" sbatch --parsable --job-name "$1" "${@:2}" >"$OUT/$1.id"; }
id_of() { cat "$OUT/$1.id"; }
as=()

submit plain --nodes 2 --comment mine --wrap "echo '$fault'; exit 1"
submit 'two files' --output '%x-%5j.%u.out' --error '%j.err' --wrap "echo 'step 1 loss 2'; echo '$fault' >&2; exit 1"
submit array --array 1-3 --wrap "[ \$SLURM_ARRAY_TASK_ID != 2 ] || { echo '$fault'; exit 1; }"
printf '#!/bin/sh\n#SBATCH --output=elsewhere-%%j.log\necho "%s"; exit 1\n' "$fault" >script
submit directive script
submit reused --output train.log --wrap "echo '$fault'; exit 1"
submit sound --wrap true
echo "$fault" >"$OUT/secret" && chmod 600 "$OUT/secret"
as=(runuser --user nobody --)
submit prying --output prying.log --wrap "ln -sf '$OUT/secret' prying.log; exit 1"
as=()
is_done() { [ -z "$(squeue --noheader)" ]; }
eventually is_done

submit lost --nodes 3 --no-requeue --wrap 'sleep 100'
is_running() { squeue --noheader --states running | grep -q lost; }
eventually is_running
keep running "$R" why --json --job "$(id_of lost)"
scontrol update NodeName=n3 State=DOWN Reason=gone
has_ended() { sacct --noheader --allocations --jobs "$(id_of lost)" --format State | grep -q NODE_FAIL; }
eventually has_ended
touch --date '+1 hour' train.log

# Without scontrol, the answer must come from the database, as it does once the controller has forgotten the job.
mkdir "$OUT/bin" && ln -s "$(command -v sacct)" "$(command -v sinfo)" "$OUT/bin"
for name in plain 'two files' array directive reused sound lost; do
  keep "$name" "$R" why --json --job "$(id_of "$name")"
  keep "$name-later" env PATH="$OUT/bin" TZ=Asia/Tokyo "$R" why --json --job "$(id_of "$name")"
done
keep task "$R" why --json --job "$(id_of array)_3"
keep text "$R" why --job "$(id_of plain)"
keep week env PATH="$OUT/bin" "$R" why --json --jobs 1h
keep unknown "$R" why --job 999
keep times env SLURM_TIME_FORMAT=standard TZ=UTC sacct --noheader --allocations --parsable2 --jobs "$(id_of plain)" --format Start,End,NodeList

comment_of() { sacct --noheader --allocations --parsable2 --jobs "$(id_of "$1")" --format Comment; }
has_comment() { comment_of "$1" | grep -q rdmascope; }
eventually has_comment plain && eventually has_comment prying
for name in plain prying sound; do keep "$name-comment" comment_of "$name"; done
