// Loaded into pi for every job, so that pi's saved output and the files of its commands go to the job's own folder.
// TMPDIR is set here, and not before pi starts, because Node would look for its compile cache there and start slowly.
export default function () {
  // Windows knows only the last two.
  for (const name of ["TMPDIR", "TEMP", "TMP"]) process.env[name] = process.env.RECONCILE_JOB_TEMP;
}
