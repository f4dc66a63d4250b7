# Fit one formula with brms or rstanarm, and print the time spent sampling and the posterior as JSON.
# For nutpie, print the program and the data that brms generates.
job <- jsonlite::fromJSON(commandArgs(trailingOnly = TRUE))
rows <- read.csv(job$data, colClasses = c(patient = "character"))
formula <- as.formula(job$formula)
settings <- list(chains = job$chains, iter = job$iterations, cores = parallel::detectCores(), seed = 1, refresh = 0)

if (job$peer == "rstanarm") {
  suppressMessages(library(rstanarm))
  run <- function() do.call(stan_lmer, c(list(formula, rows), settings))
  population <- "^(?!b\\[)"
} else {
  suppressMessages(library(brms))
  prior <- if (nzchar(job$prior)) set_prior(job$prior, class = "b") else empty_prior()
  if (job$peer == "nutpie") {
    data <- lapply(make_standata(formula, rows, prior = prior), unclass)
    program <- as.character(make_stancode(formula, rows, prior = prior))
    generated <- list(program = program, data = data, coefficients = colnames(data$X)[-1])
    cat(jsonlite::toJSON(generated, auto_unbox = TRUE, digits = NA))
    quit()
  }
  cmdstanr::set_cmdstan_path(Sys.getenv("CMDSTAN"))
  compiled <- suppressMessages(brm(formula, rows, prior = prior, chains = 0, backend = "cmdstanr"))
  run <- function() do.call(update, c(list(compiled, recompile = FALSE), settings))
  population <- "^(b_|sd_|cor_|sigma)"
}

invisible(capture.output(time <- system.time(fit <- suppressWarnings(run()))))
draws <- posterior::as_draws_array(as.array(fit))
draws <- draws[, , grep(population, posterior::variables(draws), perl = TRUE)]
cat(jsonlite::toJSON(
  list(
    cpu_seconds = sum(time[c("user.self", "sys.self", "user.child", "sys.child")]),
    seconds = time[["elapsed"]],
    parameters = posterior::summarise_draws(draws, "mean", "sd", "rhat", "ess_bulk")
  ),
  auto_unbox = TRUE, digits = NA, force = TRUE
))
