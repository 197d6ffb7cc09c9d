# Times one of the R peers on a job of benchmarks/speed.py, as workers/speed.py does in Python.

source("benchmarks/workers/job.R")
suppressPackageStartupMessages(library(mgcv))

# Each peer fits the rows and returns a function that gives the linear predictor of new ones.
fit_pfr <- function(rows) {
  fit <- switch(job$case,
    default = pfr(y ~ lf(x) + s(z), data = rows),
    surface = pfr(y ~ lf(x) + s(z1, z2), data = rows),
    binomial = pfr(y ~ lf(x) + s(z), data = rows, family = binomial())
  )
  function(new) predict(fit, as.list(new), type = "link")
}

fit_bam <- function(rows) {
  size <- job$basis_size
  knots <- (-3:size) / (size - 3)
  projection <- trapezoid_weights(job$grid) * splines::splineDesign(knots, job$grid)
  penalty <- crossprod(diff(diag(size), differences = 2))
  project <- function(rows) list(y = rows$y, z = rows$z, scores = rows$x %*% projection)
  # Not discrete = TRUE, which is slower on this model.
  fit <- bam(y ~ scores + s(z, bs = "cr", k = size), data = project(rows),
             paraPen = list(scores = list(penalty)))
  function(new) predict(fit, project(new))
}

best_time <- function(call) {
  times <- numeric()
  while (length(times) < job$least_repeats ||
         (sum(times) < job$budget && length(times) < job$most_repeats)) {
    start <- Sys.time()
    call()
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }
  min(times)
}

with_peak_memory <- function(call) {
  high_water_mark <- function() {
    1024 * as.numeric(gsub("\\D", "", grep("VmHWM", readLines("/proc/self/status"), value = TRUE)))
  }
  gc()
  if (file.access("/proc/self/clear_refs", 2) != 0) return(list(result = call(), bytes = NA))
  cat("5", file = "/proc/self/clear_refs")  # resets this process's high-water mark
  before <- high_water_mark()
  list(result = call(), bytes = high_water_mark() - before)
}

if (arguments[1] == "pfr") suppressPackageStartupMessages(library(refund))
fit <- list(pfr = fit_pfr, bam = fit_bam)[[arguments[1]]]
train <- read_table("train")
invisible(fit(read_table("warm_up")))
first <- with_peak_memory(function() fit(train))
write_answer(list(
  seconds = best_time(function() fit(train)), bytes = first$bytes,
  predictions = as.vector(first$result(read_table("new")))
))
