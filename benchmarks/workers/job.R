# The R side of benchmarks/processes.py, and what the R workers share.

arguments <- commandArgs(trailingOnly = TRUE)
folder <- arguments[length(arguments)]
job <- jsonlite::read_json(file.path(folder, "job.json"), simplifyVector = TRUE)

# A data frame in which each curve is one matrix column, as mgcv and refund expect.
read_table <- function(name) {
  path <- file.path(folder, paste0(name, ".bin"))
  values <- readBin(path, "double", file.size(path) / 8)
  dim(values) <- c(length(values) / length(job$columns), length(job$columns))
  curve <- ifelse(grepl("_[0-9.]+$", job$columns), sub("_[0-9.]+$", "", job$columns), NA)
  table <- setNames(as.data.frame(values[, is.na(curve)]), job$columns[is.na(curve)])
  for (each in unique(na.omit(curve))) table[[each]] <- values[, which(curve == each)]
  table
}

write_answer <- function(answer) {
  jsonlite::write_json(answer, file.path(folder, "answer.json"),
                       auto_unbox = TRUE, digits = NA, na = "null")
}

trapezoid_weights <- function(grid) (c(diff(grid), 0) + c(0, diff(grid))) / 2
