;;; gpulint.el --- Lifetime bugs of GPU resources, as you type  -*- lexical-binding: t -*-

;;; Commentary:

;; Load this file from your init file.
;; With lsp-mode, gpulint runs beside the language's usual server.
;; Eglot runs one server in a buffer, so it uses gpulint only when asked: M-x gpulint-eglot.

;;; Code:

(defconst gpulint-command '("gpulint" "lsp"))

(defconst gpulint-modes
  '(c-mode c-ts-mode c++-mode c++-ts-mode cuda-mode python-mode python-ts-mode cython-mode
    rust-mode rust-ts-mode))

(add-to-list 'auto-mode-alist '("\\.\\(cuh?\\|hip\\)\\'" . c++-mode) t)

(defvar eglot-server-programs)

(defun gpulint-eglot ()
  "Start Eglot for this project, with gpulint as its server."
  (interactive)
  (require 'eglot)
  (let ((eglot-server-programs (list (cons gpulint-modes gpulint-command))))
    (call-interactively #'eglot)))

(with-eval-after-load 'lsp-mode
  (lsp-register-client
   (make-lsp-client :server-id 'gpulint
                    :new-connection (lsp-stdio-connection gpulint-command)
                    :major-modes gpulint-modes
                    :add-on? t)))

(provide 'gpulint)

;;; gpulint.el ends here
